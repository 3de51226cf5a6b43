//! Environment variables and the auxiliary vector. The program may define its own `getenv`, so
//! `environ` is read directly.

use core::ffi::{CStr, c_char, c_ulong};

unsafe extern "C" {
    static environ: *const *const c_char;
}

pub fn get_auxiliary_value(key: c_ulong) -> usize {
    // SAFETY: it only reads the auxiliary vector.
    unsafe { libc::getauxval(key) as usize }
}

/// A set-user-ID program must not be configured by whoever starts it.
pub fn is_secure_execution() -> bool {
    get_auxiliary_value(libc::AT_SECURE) != 0
}

pub fn get_environment() -> *const *const c_char {
    // SAFETY: copies a pointer that libc defines.
    unsafe { environ }
}

/// Returns `None` if the variable is unset or empty. Copy the value before the program continues.
pub fn get_variable(name: &str) -> Option<&'static [u8]> {
    // SAFETY: libc keeps `environ` valid.
    (!is_secure_execution()).then(|| unsafe { find_variable(get_environment(), name) })?
}

/// # Safety
/// `list` is null or a null-terminated list of C strings, which outlive the result.
pub unsafe fn find_variable<'a>(list: *const *const c_char, name: &str) -> Option<&'a [u8]> {
    let mut entry = Some(list).filter(|list| !list.is_null())?;
    loop {
        // SAFETY: the caller's guarantee; the loop stops at the null.
        let text = unsafe { CStr::from_ptr(Some(*entry).filter(|text| !text.is_null())?) };
        if let Some([b'=', value @ ..]) = text.to_bytes().strip_prefix(name.as_bytes()) {
            return Some(value).filter(|value| !value.is_empty());
        }
        entry = entry.wrapping_add(1);
    }
}

/// Returns `None` if the variable is unset or empty.
pub fn get_flag(name: &str) -> Option<bool> {
    const FALSE_VALUES: [&[u8]; 4] = [b"0", b"false", b"no", b"off"];
    get_variable(name).map(|value| !FALSE_VALUES.iter().any(|no| no.eq_ignore_ascii_case(value)))
}

pub fn parse<T: core::str::FromStr>(value: &[u8]) -> Option<T> {
    str::from_utf8(value).ok()?.trim().parse().ok()
}
