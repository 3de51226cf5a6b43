//! Symspecs: `function`, `file.c`, `line`, `file:function`, `file:line`, and `caller/callee`.

use super::demangle::demangle;
use super::options::{Subject, Symspec};
use super::table::{Symbol, SymbolTable, get_base_name};
use anyhow::{Result, bail};
use std::borrow::Cow;
use std::cell::OnceCell;

/// The profiler's own functions, excluded unless they are requested.
const HOOKS: [&str; 6] =
    ["_gprof_mcount", "mcount", "_mcount", "__mcount", "__mcount_internal", "__mcleanup"];

/// A flag for each symbol.
type Set = Vec<bool>;

pub struct Filter {
    included: Option<Set>,
    excluded: Set,
}

impl Filter {
    /// Once something is included, exclusions no longer count.
    pub fn includes(&self, symbol: usize) -> bool {
        self.included.as_ref().map_or(!self.excluded[symbol], |included| included[symbol])
    }

    /// Whether to exclude a symbol that it would otherwise inherit from an included caller.
    pub fn blocks_inheritance(&self, symbol: usize) -> bool {
        self.excluded[symbol] && !self.includes(symbol)
    }
}

#[derive(Default)]
pub struct ArcFilter {
    included: Vec<(Set, Set)>,
    excluded: Vec<(Set, Set)>,
}

impl ArcFilter {
    pub fn includes(&self, caller: usize, callee: usize) -> bool {
        let lists = |pairs: &[(Set, Set)]| pairs.iter().any(|(a, b)| a[caller] && b[callee]);
        if self.included.is_empty() { !lists(&self.excluded) } else { lists(&self.included) }
    }
}

pub struct Filters {
    pub flat: Filter,
    pub graph: Filter,
    pub time: Filter,
    pub counts: Filter,
    pub source: Filter,
    pub arcs: ArcFilter,
}

impl Filters {
    pub fn new(table: &SymbolTable, specs: &[Symspec], warnings: &mut Vec<String>) -> Result<Self> {
        let symbols = &table.symbols;
        let mut matcher = Matcher { symbols, specs, demangled: OnceCell::new(), warnings };
        Ok(Self {
            flat: matcher.build_filter(Subject::Flat, &HOOKS)?,
            graph: matcher.build_filter(Subject::Graph, &HOOKS)?,
            time: matcher.build_filter(Subject::Time, &HOOKS)?,
            counts: matcher.build_filter(Subject::Counts, &[])?,
            source: matcher.build_filter(Subject::Source, &[])?,
            arcs: ArcFilter {
                included: matcher.resolve(Subject::Arcs, true, Matcher::match_arc)?,
                excluded: matcher.resolve(Subject::Arcs, false, Matcher::match_arc)?,
            },
        })
    }
}

struct Matcher<'a> {
    symbols: &'a [Symbol],
    specs: &'a [Symspec],
    demangled: OnceCell<Vec<Cow<'a, str>>>,
    warnings: &'a mut Vec<String>,
}

impl Matcher<'_> {
    fn build_filter(&mut self, subject: Subject, default_exclusions: &[&str]) -> Result<Filter> {
        let union = |a: Set, b: Set| a.into_iter().zip(b).map(|(a, b)| a || b).collect();
        let included = self.resolve(subject, true, Self::match_symbol)?.into_iter().reduce(union);
        let default_exclusions =
            self.symbols.iter().map(|s| default_exclusions.contains(&&*s.name)).collect();
        let excluded = self.resolve(subject, false, Self::match_symbol)?;
        Ok(Filter { included, excluded: excluded.into_iter().fold(default_exclusions, union) })
    }

    /// What each symspec of one list matches. GNU gprof would ignore an include list that matches
    /// nothing, and print everything.
    fn resolve<T>(
        &mut self,
        subject: Subject,
        include: bool,
        find: impl Fn(&Self, &str) -> Option<T>,
    ) -> Result<Vec<T>> {
        let (mut found, mut unmatched) = (Vec::new(), Vec::new());
        for spec in self.specs.iter().filter(|s| s.subject == subject && s.include == include) {
            match find(self, &spec.text) {
                Some(matched) => found.push(matched),
                None => unmatched.push(format!("the symspec `{}` matches nothing", spec.text)),
            }
        }
        if include && found.is_empty() && !unmatched.is_empty() {
            bail!(
                "{}; `callmon gprof -b -p -z` lists the functions, and files and lines need -g",
                unmatched.join(", ")
            );
        }
        self.warnings.extend(unmatched);
        Ok(found)
    }

    /// `operator/` has a slash of its own, so each one is tried as the separator.
    fn match_arc(&self, text: &str) -> Option<(Set, Set)> {
        let split = |(offset, _)| {
            self.find_matches(&text[..offset]).zip(self.find_matches(&text[offset + 1..]))
        };
        text.match_indices('/').find_map(split)
    }

    /// Where no arc is expected, the callee of `caller/callee` is ignored.
    fn match_symbol(&self, text: &str) -> Option<Set> {
        let caller = text.split_once('/').map(|(caller, _)| caller).filter(|c| !c.is_empty());
        self.find_matches(text).or_else(|| self.find_matches(caller?))
    }

    /// gprof's interpretation of the text comes first; a demangled name, with or without a file,
    /// second.
    fn find_matches(&self, text: &str) -> Option<Set> {
        let (file, rest) = match text.rsplit_once(':') {
            Some(split) => split,
            None if text.contains('.') => (text, ""),
            None => ("", text),
        };
        let digits = rest.split(|c: char| !c.is_ascii_digit()).next().unwrap_or_default();
        let exact = |_, symbol: &Symbol| match digits.parse::<u32>() {
            Ok(line) => line == 0 || symbol.source.as_ref().is_some_and(|s| s.line == line),
            Err(_) => {
                let is_clone = symbol.is_gnu_omitted && matches_name(&symbol.name, rest);
                rest.is_empty() || symbol.name == rest || is_clone
            }
        };
        let demangled = |file: &str, name: &str| {
            let all = || self.symbols.iter().map(|symbol| demangle(&symbol.name)).collect();
            let names = self.demangled.get_or_init(all);
            self.build_set(file, |index, symbol| {
                symbol.name == name || matches_name(&names[index], name)
            })
        };
        (self.build_set(file, exact))
            .or_else(|| demangled("", text))
            .or_else(|| text.split_once(':').and_then(|(file, name)| demangled(file, name)))
    }

    /// With `-l`, a function that matches also selects the lines inlined at its start.
    fn build_set(&self, file: &str, accepts: impl Fn(usize, &Symbol) -> bool) -> Option<Set> {
        let mut last_match = 0..0;
        let is_member = |(index, symbol): (usize, &Symbol)| {
            let path = symbol.source.as_ref().map(|source| &*source.file);
            let in_file = file.is_empty() || path.is_some_and(|path| get_base_name(path) == file);
            let matches = in_file && accepts(index, symbol);
            if matches {
                last_match = symbol.address..symbol.end;
            }
            matches || last_match.contains(&symbol.address)
        };
        let set: Set = self.symbols.iter().enumerate().map(is_member).collect();
        set.contains(&true).then_some(set)
    }
}

/// Whether `requested` is this name, optionally without its return type, template arguments,
/// parameters, ABI tag or clone suffix.
fn matches_name(name: &str, requested: &str) -> bool {
    let mut depth = 0;
    let after_return_type = name.char_indices().take_while(|&(_, c)| {
        depth += i32::from(c == '<') - i32::from(c == '>');
        c != '(' || depth > 0
    });
    let starts = after_return_type.filter(|&(_, c)| c == ' ').map(|(offset, _)| offset + 1);
    [0].into_iter().chain(starts).any(|start| {
        let (before, rest) = name.split_at(start);
        before.matches('<').count() == before.matches('>').count()
            && rest.strip_prefix(requested).is_some_and(is_decoration)
    })
}

/// Whether what follows a name leaves it the same function, and not a member of a scope.
fn is_decoration(rest: &str) -> bool {
    let mut depth = 0;
    let mut outside = rest.chars().filter(|&c| {
        depth += i32::from("<([".contains(c)) - i32::from(">)]".contains(c));
        depth == 0
    });
    rest.is_empty() || (rest.starts_with(['(', '<', '[', '.']) && !outside.any(|c| c == ':'))
}

#[cfg(test)]
mod tests {
    use super::matches_name;

    #[test]
    fn a_name_matches_without_its_decorations() {
        let name = "unsigned long geo::area<int, 4>(geo::Shape const&) const [clone .isra.0]";
        for requested in ["geo::area", "geo::area<int, 4>", name] {
            assert!(matches_name(name, requested), "{requested}");
        }
        for requested in ["geo", "area", "geo::are", "unsigned", "4", "geo::Shape"] {
            assert!(!matches_name(name, requested), "{requested}");
        }
        assert!(matches_name("work.part.0", "work"));
        assert!(!matches_name("Stack<int>::push(int)", "Stack"));
        assert!(!matches_name("run()::{lambda()#1}::operator()() const", "run"));
    }
}
