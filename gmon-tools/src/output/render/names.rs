//! Abbreviates function names to a width, and matches abbreviations to names.
//!
//! The return type is removed first, then parameters, template arguments and outer scopes. The
//! parts that distinguish same-name symbols are retained if they fit, and the base name always is.

mod form;

use super::text::{escape_control_chars, truncate_to_width};
use crate::model::Profile;
use form::Detail::{All, Brackets, Brief, First, Omitted};
use form::{Form, ParsedName, is_identifier_char, split_qualifier};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::{OnceCell, RefCell};
use unicode_width::UnicodeWidthStr;

/// The maximum width of a name in a message, so that the values after it stay visible.
pub const MAX_INLINE_NAME_WIDTH: usize = 60;

const ALL_SCOPES: usize = usize::MAX;
const BASE_NAME_ONLY: Form = Form(Omitted, Omitted, 0);
/// In order of preference. A longer form after a shorter one is used if the shorter is ambiguous.
const FORMS: [Form; 21] = [
    Form(All, All, ALL_SCOPES),
    Form(Brief, All, ALL_SCOPES),
    Form(Brackets, All, ALL_SCOPES),
    Form(Brief, Brief, ALL_SCOPES),
    Form(Brackets, Brief, ALL_SCOPES),
    Form(Omitted, Brief, ALL_SCOPES),
    Form(Brackets, Brackets, ALL_SCOPES),
    Form(Omitted, Brackets, ALL_SCOPES),
    Form(Omitted, Brackets, 2),
    Form(Omitted, Brackets, 1),
    Form(Omitted, Omitted, 1),
    Form(Omitted, First, ALL_SCOPES),
    Form(Omitted, Brief, 1),
    Form(Omitted, First, 1),
    Form(Brief, Brackets, 1),
    Form(Omitted, Brackets, 0),
    Form(Omitted, Brief, 0),
    Form(Omitted, First, 0),
    Form(Brief, Brackets, 0),
    Form(First, Brackets, 0),
    BASE_NAME_ONLY,
];

/// The name without scopes, return type, template arguments or parameters.
pub fn get_base_name(name: &str) -> String {
    ParsedName::parse(name).format_as(BASE_NAME_ONLY)
}

/// Whether `text` is `name`, one of its abbreviations, or `name` without its outer scopes or its
/// trailing template arguments and parameters. Filters and `--start-at` both use this.
pub fn is_abbreviation_of(text: &str, name: &str) -> bool {
    // Rejects most names without parsing them.
    if !text.split(|it| !is_identifier_char(it)).all(|word| name.contains(word)) {
        return false;
    }
    if let Some((base, qualifier)) = split_qualifier(name) {
        let text = text.strip_suffix(qualifier).unwrap_or(text);
        if text == base || is_abbreviation_of(text, base) {
            return true;
        }
    }
    let parts = ParsedName::parse(name);
    let truncated_prefix = text.strip_suffix('…').filter(|start| !start.is_empty());
    let is_prefix = |scope_count| {
        parts.format_as(Form(All, All, scope_count)).strip_prefix(text).is_some_and(|rest| {
            (rest.is_empty() || rest.starts_with(['(', '<', ' '])) && !rest.contains(")::")
        })
    };
    text == name
        || FORMS.iter().any(|&form| parts.format_as(form) == text)
        || (0..=text.matches("::").count()).any(is_prefix)
        || truncated_prefix.is_some_and(|start| parts.format_as(BASE_NAME_ONLY).starts_with(start))
}

/// Holds the set of names within which an abbreviation should be unambiguous.
#[derive(Default)]
pub struct NameAbbreviator<'a> {
    all: Vec<&'a str>,
    by_base_name: OnceCell<FxHashMap<String, FxHashSet<&'a str>>>,
    /// For a base name and an index in `FORMS`, the abbreviations that several functions share.
    ambiguous: RefCell<FxHashMap<(String, usize), FxHashSet<String>>>,
}

impl<'a> NameAbbreviator<'a> {
    pub fn from_names(names: impl IntoIterator<Item = &'a str>) -> Self {
        Self { all: names.into_iter().collect(), ..Self::default() }
    }

    pub fn from_profile(profile: &'a Profile) -> Self {
        Self::from_names(profile.functions.iter().map(|function| function.name.as_str()))
    }

    fn is_ambiguous(&self, base_name: &str, form: usize, text: &str) -> bool {
        let groups = self.by_base_name.get_or_init(|| {
            let mut groups = FxHashMap::<_, FxHashSet<_>>::default();
            for &name in &self.all {
                groups.entry(get_base_name(name)).or_default().insert(name);
            }
            groups
        });
        let Some(same_name_symbols) = groups.get(base_name).filter(|it| it.len() > 1) else {
            return false;
        };
        let shared = || {
            let mut seen = FxHashSet::default();
            let texts =
                same_name_symbols.iter().map(|name| ParsedName::parse(name).format_as(FORMS[form]));
            texts.filter_map(|text| seen.replace(text)).collect()
        };
        let mut ambiguous = self.ambiguous.borrow_mut();
        ambiguous.entry((base_name.to_owned(), form)).or_insert_with(shared).contains(text)
    }

    /// Returns the most informative escaped form that is at most `width` columns wide.
    pub fn abbreviate(&self, name: &str, width: usize) -> String {
        let fits = |text: &str| escape_control_chars(text).width() <= width;
        if fits(name) {
            return escape_control_chars(name).into_owned();
        }
        if name.starts_with('/') {
            return self.abbreviate_path(name, width);
        }
        if let Some((base, qualifier)) = split_qualifier(name) {
            let qualifier = Some(escape_control_chars(qualifier))
                .filter(|it| it.width() < width * 2 / 3)
                .unwrap_or_default();
            return self.abbreviate(base, width - qualifier.width()) + &qualifier;
        }
        // Brackets in a region's name are user text, not argument lists.
        if !name.contains("::") && !name.contains('(') {
            return truncate_to_width(&escape_control_chars(name), width).into_owned();
        }
        let parts = ParsedName::parse(name);
        let base_name = parts.format_as(BASE_NAME_ONLY);
        let forms = FORMS.iter().map(|&form| parts.format_as(form)).enumerate();
        let mut fitting = forms.filter(|(_, text)| !text.is_empty() && fits(text)).peekable();
        let longest = fitting.peek().cloned();
        let best =
            fitting.find(|(form, text)| !self.is_ambiguous(&base_name, *form, text)).or(longest);
        let fallback = if base_name.is_empty() { name } else { &base_name };
        truncate_to_width(
            &escape_control_chars(best.as_ref().map_or(fallback, |(_, text)| text)),
            width,
        )
        .into_owned()
    }

    /// Abbreviates a path or `file:line (function)`, removing the directories first.
    fn abbreviate_path(&self, name: &str, width: usize) -> String {
        let path_and_function = name.strip_suffix(')').and_then(|it| it.split_once(" ("));
        let path = path_and_function.map_or(name, |(path, _)| path);
        let mut text = escape_control_chars(path.rsplit('/').next().unwrap_or(path)).into_owned();
        if let Some((_, function)) = path_and_function.filter(|(_, it)| !it.starts_with('/')) {
            text += &format!(
                " ({})",
                self.abbreviate(function, width.saturating_sub(text.width() + 3))
            );
        }
        truncate_to_width(&text, width).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn base_name_is_removed_last() {
        let name = "std::pair<int, int> ns::Map<ns::Key, long>::find[abi:cxx11](ns::Key) const";
        assert_eq!(
            [60, 40, 30, 26, 16, 12, 6, 3]
                .map(|width| NameAbbreviator::default().abbreviate(name, width)),
            [
                "ns::Map<ns::Key, long>::find(ns::Key) const",
                "ns::Map<ns::Key, long>::find(Key) const",
                "ns::Map<Key, long>::find",
                "ns::Map<Key, long>::find",
                "ns::Map<…>::find",
                "Map<…>::find",
                "find",
                "fi…"
            ]
        );
    }

    #[test]
    fn operators_closures_and_traits_are_parsed() {
        for (name, width, short) in [
            ("std::ostream& a::operator<< <int>(std::ostream&)", 12, "operator<< "),
            ("a::Stream::operator bool() const", 21, "Stream::operator bool"),
            ("a::Less::operator()(int, int) const", 16, "Less::operator()"),
            ("a::(anonymous namespace)::f(int)", 10, "a::f(int)"),
            ("a::b::f(int) const::{lambda(long)#1}::operator()(long)", 12, "f const::{l…"),
            ("<a::Map<a::Split<b::C>> as a::Iterator>::next", 30, "<Map<…> as Iterator>::next"),
            ("<a::Map<a::Split<b::C>> as a::Iterator>::next", 12, "Map<…>::next"),
            ("std::rt::start::<a::B>::{closure#0}", 20, "start::{closure#0}"),
            ("/src/of/it/main.cpp:12 (void a::work(int))", 20, "main.cpp:12 (work)"),
            ("a::b::hash(char const*) [table.cpp]", 20, "b::hash [table.cpp]"),
            ("<b>a region</b> of mine", 12, "<b>a region…"),
        ] {
            assert_eq!(NameAbbreviator::default().abbreviate(name, width), short);
        }
    }

    #[test]
    fn same_name_symbols_stay_distinguishable() {
        let all = [
            "int yaml::RegEx::Match<yaml::Stream>(yaml::Stream const&) const",
            "int yaml::RegEx::Match<yaml::String>(yaml::String const&) const",
            "yaml::Emitter::Write(yaml::Tag)",
            "yaml::Emitter::Write(yaml::Key)",
        ];
        let short = all.map(|name| NameAbbreviator::from_names(all).abbreviate(name, 21));
        assert_eq!(
            short,
            [
                "RegEx::Match<Stream>",
                "RegEx::Match<String>",
                "Emitter::Write(Tag)",
                "Emitter::Write(Key)"
            ]
        );
        assert_eq!(
            all.map(|name| is_abbreviation_of(&short[1], name)),
            [false, true, false, false]
        );
    }

    #[test]
    fn a_partial_name_matches_only_the_function_itself() {
        for text in ["twice", "ns::twice", "ns::twice<int>", "int ns::twice<int>(int)"] {
            assert!(is_abbreviation_of(text, "int ns::twice<int>(int)"), "{text}");
        }
        for (text, name) in [
            ("G::operator()", "ns::G::operator()(int) const"),
            ("ns::G::~G", "ns::G::~G()"),
            ("b::c::d::f(int)", "a::b::c::d::f(int) const"),
        ] {
            assert!(is_abbreviation_of(text, name), "{text}");
        }
        for name in
            ["run_all()", "run::start()", "f(a::run)", "run(int)::{lambda()#1}::operator()()"]
        {
            assert!(!is_abbreviation_of("run", name), "{name}");
        }
    }

    proptest! {
        #[test]
        fn any_text_fits(name in "(operator|::|as|[a é<>(){},/&\\[\\]-]){0,30}", width in 1..40usize) {
            prop_assert!(NameAbbreviator::from_names([&*name, "a"]).abbreviate(&name, width).width() <= width);
        }
    }
}
