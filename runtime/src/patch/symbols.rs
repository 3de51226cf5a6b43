//! Redirects an object's exported symbols, for lookups that bypass the global search order.

use super::text::with_write_access;
use crate::modules::Object;
use crate::modules::dynamic::DynamicSection;
use arrayvec::ArrayVec;
use core::ffi::CStr;

/// Makes later lookups of each name in `object` give its address in `targets` instead.
pub fn redirect_export(object: &Object, targets: &[(&CStr, usize)]) -> Option<()> {
    let dynamic = DynamicSection::from_object(object)?;
    let found =
        targets.iter().filter_map(|&(name, target)| Some((dynamic.find_export(name)?, target)));
    let symbols: ArrayVec<_, 8> = found.take(8).collect();
    let addresses = || symbols.iter().map(|(symbol, _)| symbol.addr());
    let range = addresses().min()?..addresses().max()? + size_of::<callmon_sys::Symbol>();
    with_write_access(object, range, || {
        for &(symbol, target) in &symbols {
            // SAFETY: the symbol is writable now, and the loader adds the bias to its value.
            unsafe {
                (&raw mut (*symbol.cast_mut()).st_value)
                    .write_volatile(target.wrapping_sub(object.bias) as _)
            };
        }
    })
}
