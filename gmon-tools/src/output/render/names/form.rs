//! Parses a C++ or Rust name, and formats it with less detail.

/// How much of a bracketed list is retained.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    All,
    /// Each item, without its namespaces and with its own brackets emptied.
    Brief,
    /// Only the first item, formatted as for `Brief`.
    First,
    Brackets,
    Omitted,
}

/// The detail of the parameters and of the template arguments, and the number of scopes retained.
#[derive(Clone, Copy)]
pub struct Form(pub Detail, pub Detail, pub usize);

/// A name without its return type and ABI tags.
pub struct ParsedName<'a> {
    /// The `::`-separated segments, each as its tokens.
    path: Vec<Vec<&'a str>>,
    /// The function's index in `path`. Closures follow it.
    base_index: usize,
    /// The parameters, and qualifiers such as `const`.
    tail: Vec<&'a str>,
}

pub fn is_identifier_char(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// An operator's name is one token, so that its symbols are not parsed as brackets.
fn get_token_length(text: &str) -> usize {
    const OPERATORS: [&str; 12] =
        ["()", "[]", "<=>", "<<=", ">>=", "->*", "<<", ">>", "<=", ">=", "<", ">"];
    let (word, rest) = text.split_at(text.find(|it| !is_identifier_char(it)).unwrap_or(text.len()));
    match word {
        "operator" if !rest.starts_with("::") => {
            let operator = OPERATORS
                .iter()
                .find(|operator| rest.starts_with(**operator))
                .map(|operator| operator.len());
            let ends: &[char] = if rest.starts_with(' ') { &['('] } else { &['(', '<', '['] };
            word.len() + operator.or(rest.find(ends)).unwrap_or(0)
        }
        "" if text.starts_with("::") || text.starts_with("->") => 2,
        "" => text.chars().next().map_or(0, char::len_utf8),
        _ => word.len(),
    }
}

/// Splits `text` into top-level tokens. A bracketed group is one token.
fn split_tokens(text: &str) -> Vec<&str> {
    let (mut tokens, mut start, mut end, mut depth) = (Vec::new(), 0, 0, 0usize);
    while end < text.len() {
        match text.as_bytes()[end] {
            b'<' | b'(' | b'[' | b'{' => depth += 1,
            b'>' | b')' | b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        end += get_token_length(&text[end..]);
        if depth == 0 || end == text.len() {
            tokens.push(&text[start..end]);
            start = end;
        }
    }
    tokens
}

/// Splits `f(int) [a.c]` into `f(int)` and ` [a.c]`.
pub fn split_qualifier(name: &str) -> Option<(&str, &str)> {
    match split_tokens(name.ends_with(']').then_some(name)?)[..] {
        [_, .., " ", last] if last.starts_with('[') => {
            Some(name.split_at(name.len() - last.len() - 1))
        }
        _ => None,
    }
}

/// The opening bracket, the contents and the closing bracket of a list.
fn parse_list(token: &str) -> Option<(char, &str, char)> {
    [('<', '>'), ('(', ')')].into_iter().find_map(|(open, close)| {
        Some((open, token.strip_prefix(open)?.strip_suffix(close)?, close))
    })
}

/// Retains the last segment of each path, with its lists reduced to `detail`.
fn strip_qualifiers(tokens: &[&str], detail: Detail) -> String {
    let (mut text, mut path_start) = (String::new(), 0);
    for &token in tokens {
        match token {
            "::" => text.truncate(path_start),
            _ => text += &reduce_list(token, detail),
        }
        if matches!(token, " " | "&" | "*") {
            path_start = text.len();
        }
    }
    text.trim_end().to_owned()
}

fn reduce_list(token: &str, detail: Detail) -> String {
    let Some((open, contents, close)) = parse_list(token) else { return token.to_owned() };
    let contents = match detail {
        Detail::Omitted => return String::new(),
        _ if detail == Detail::All || contents.is_empty() => contents.to_owned(),
        Detail::Brackets => "…".to_owned(),
        _ => {
            let items = split_tokens(contents);
            match items.iter().position(|&it| it == ",").filter(|_| detail == Detail::First) {
                Some(comma) => strip_qualifiers(&items[..comma], Detail::Brackets) + ",…",
                None => strip_qualifiers(&items, Detail::Brackets),
            }
        }
    };
    format!("{open}{contents}{close}")
}

impl<'a> ParsedName<'a> {
    pub fn parse(name: &'a str) -> Self {
        let mut all = split_tokens(name);
        all.retain(|token| !token.starts_with("[abi:"));
        let is_call =
            |index: &usize| all[*index].starts_with('(') && !matches!(all[index - 1], "::" | " ");
        let calls: Vec<_> = (1..all.len()).filter(is_call).collect();
        // Where a scope follows them, the parameters are those of an enclosing function.
        let end = calls.last().copied().filter(|&index| !all[index..].contains(&"::"));
        let ends_type = |index: &usize| all[index - 1] == " " && !all[*index].starts_with('<');
        let start = calls.first().and_then(|&call| (1..call).rfind(ends_type)).unwrap_or(0);
        let tail = all.split_off(end.unwrap_or(all.len()));
        let mut path = vec![Vec::new()];
        for (index, &token) in all.iter().enumerate().skip(start) {
            let is_turbofish = all.get(index + 1).is_some_and(|next| next.starts_with('<'));
            match path.last_mut() {
                Some(segment) if token != "::" || is_turbofish => segment.push(token),
                _ => path.push(Vec::new()),
            }
        }
        let is_closure = |it: &Vec<&str>| it.first().is_some_and(|token| token.starts_with('{'));
        let base_index = path.iter().position(is_closure).unwrap_or(path.len()).saturating_sub(1);
        Self { path, base_index, tail }
    }

    pub fn format_as(&self, Form(parameters, arguments, scopes): Form) -> String {
        let token = |token: &&str| match token.as_bytes()[0] {
            b'(' => reduce_list(token, parameters),
            b'{' if parameters != Detail::All => {
                let contents =
                    split_tokens(&token[1..]).into_iter().map(|it| reduce_list(it, parameters));
                format!("{{{}", contents.collect::<String>())
            }
            b':' if arguments == Detail::Omitted && *token == "::" => String::new(),
            _ => reduce_list(token, arguments),
        };
        let segment = |segment: &Vec<&str>| match segment[..] {
            ["(anonymous namespace)"] => None,
            // In Rust's `<Type as Trait>`, the type is the more informative part.
            [only]
                if only.starts_with('<') && !matches!(arguments, Detail::All | Detail::Brief) =>
            {
                let contents =
                    split_tokens(parse_list(only).map_or(only, |(_, contents, _)| contents));
                Some(strip_qualifiers(contents.split(|&it| it == "as").next()?, arguments))
            }
            _ => Some(segment.iter().map(token).collect()),
        };
        let path = self.path[self.base_index.saturating_sub(scopes)..].iter().filter_map(segment);
        let mut text = path.collect::<Vec<_>>().join("::");
        if parameters != Detail::Omitted {
            text.extend(self.tail.iter().map(token));
        }
        text
    }
}
