//! Demangles C++ symbols with the C++ ABI's `__cxa_demangle`.
//!
//! The system's libstdc++ exports the demangler that `c++filt` and `gprof` use. `cpp_demangle`
//! handles what it rejects, such as very long symbols, and systems without that library.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::LazyLock;

/// The standard substitutions that `c++filt` expands and `__cxa_demangle` does not.
const ABBREVIATIONS: [(&str, &str); 4] = [
    ("std::string", "std::basic_string<char, std::char_traits<char>, std::allocator<char> >"),
    ("std::istream", "std::basic_istream<char, std::char_traits<char> >"),
    ("std::ostream", "std::basic_ostream<char, std::char_traits<char> >"),
    ("std::iostream", "std::basic_iostream<char, std::char_traits<char> >"),
];

/// The name that `c++filt` prints.
pub fn demangle_verbose(symbol: &str) -> Option<String> {
    let name = demangle_abbreviated(symbol).or_else(|| demangle_portably(symbol))?;
    Some(ABBREVIATIONS.into_iter().fold(name, expand_abbreviation))
}

/// The name that `gprof` prints.
pub fn demangle_abbreviated(symbol: &str) -> Option<String> {
    // Without one of these prefixes, a C name such as `f` would parse as a type.
    if !symbol.starts_with("_Z") && !symbol.starts_with("_GLOBAL_") {
        return None;
    }
    let Some(cxa_demangle) = *CXA_DEMANGLE else { return demangle_portably(symbol) };
    let symbol = CString::new(symbol).ok()?;
    // SAFETY: the symbol ends in a NUL. Given no buffer, the function returns null or a string
    // from `malloc`, which is copied before it is freed.
    unsafe {
        let text = cxa_demangle(symbol.as_ptr(), null_mut(), null_mut(), &mut 0);
        let copy = (!text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy().into_owned());
        libc::free(text.cast());
        copy
    }
}

fn demangle_portably(symbol: &str) -> Option<String> {
    symbol.starts_with("_Z").then(|| cpp_demangle::Symbol::new(symbol).ok()?.demangle().ok())?
}

fn expand_abbreviation(name: String, (abbreviation, expansion): (&str, &str)) -> String {
    let is_identifier = |character: char| character.is_alphanumeric() || character == '_';
    let (mut expanded, mut copied_length) = (String::new(), 0);
    for (start, _) in name.match_indices(abbreviation) {
        let (before, after) = (&name[..start], &name[start + abbreviation.len()..]);
        if before.ends_with(is_identifier)
            || before.ends_with("::")
            || after.starts_with(is_identifier)
        {
            continue;
        }
        let separator = if after.starts_with('>') { " " } else { "" };
        expanded.extend([&name[copied_length..start], expansion, separator]);
        copied_length = name.len() - after.len();
    }
    if copied_length == 0 { name } else { expanded + &name[copied_length..] }
}

type CxaDemangle =
    unsafe extern "C" fn(*const c_char, *mut c_char, *mut usize, *mut c_int) -> *mut c_char;

static CXA_DEMANGLE: LazyLock<Option<CxaDemangle>> = LazyLock::new(|| {
    // SAFETY: the library stays loaded, and the C++ ABI fixes this function's signature.
    unsafe {
        let library = libc::dlopen(c"libstdc++.so.6".as_ptr(), libc::RTLD_LAZY);
        let function = libc::dlsym(library.as_mut()?, c"__cxa_demangle".as_ptr());
        std::mem::transmute::<*mut c_void, Option<CxaDemangle>>(function)
    }
});
