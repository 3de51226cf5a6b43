//! Demangles symbols as GNU gprof does.

use crate::symbols::itanium::demangle_abbreviated;
use crate::symbols::names::demangle_rust;
use std::borrow::Cow;

pub fn demangle(symbol: &str) -> Cow<'_, str> {
    let (name, version) = symbol.split_at(symbol.find('@').unwrap_or(symbol.len()));
    match demangle_rust(name).or_else(|| demangle_abbreviated(name)) {
        Some(demangled) => (demangled + version).into(),
        None => symbol.into(),
    }
}
