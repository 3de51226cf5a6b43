//! Keeps the runtime's mappings out of `mlockall`, and out of `RLIMIT_MEMLOCK`.

use super::{NextList, define_next, invoke_syscall};
use crate::modules::loader;
use crate::state::slow_path;
use callmon_sys::process::{Resource, get_limit};
use callmon_sys::{arena, maps, memory};
use core::ffi::c_int;
use core::ops::Range;

unsafe extern "C" fn invoke_mlockall(flags: c_int) -> c_int {
    // SAFETY: no argument is a pointer.
    unsafe { invoke_syscall(libc::SYS_mlockall, flags as usize, 0, 0, 0, 0, 0) as c_int }
}

define_next!(get_next_mlockall, "mlockall", invoke_mlockall as *const () as usize);
pub(super) const NEXT: NextList = &[get_next_mlockall];

#[unsafe(no_mangle)]
unsafe extern "C" fn mlockall(flags: c_int) -> c_int {
    // SAFETY: the symbol has this type, and `errno` is this thread's own.
    let result = unsafe {
        let lock_all = core::mem::transmute::<usize, unsafe extern "C" fn(c_int) -> c_int>(
            get_next_mlockall(),
        );
        match lock_all(flags) {
            -1 if *libc::__errno_location() == libc::ENOMEM
                && slow_path::run(|_| lock_program_mappings(flags)).is_some() =>
            {
                if flags & libc::MCL_FUTURE == 0 { 0 } else { lock_all(flags & !libc::MCL_CURRENT) }
            }
            result => result,
        }
    };
    if result == 0 {
        arena::unlock_mappings(flags & libc::MCL_FUTURE != 0);
    }
    result
}

/// `MCL_CURRENT` for the program's mappings alone. Returns `None` if they exceed the limit too.
fn lock_program_mappings(flags: c_int) -> Option<()> {
    let library = loader::find_object(lock_program_mappings as *const () as usize)
        .filter(|it| !it.is_executable());
    let for_each_mapping = |visit: &mut dyn FnMut(Range<usize>)| {
        maps::find_map(|range, _| {
            let is_ours = library.is_some_and(|library| library.contains(range.start))
                || arena::list_mappings().any(|mapping| mapping.range.contains(&range.start));
            (!is_ours).then(|| visit(range));
            None::<()>
        })
    };
    let mut total_bytes = 0;
    for_each_mapping(&mut |range| total_bytes += range.len() as u64);
    (1..=get_limit(Resource::Memlock)?).contains(&total_bytes).then_some(())?;
    for_each_mapping(&mut |range| memory::lock(range, flags & libc::MCL_ONFAULT != 0));
    Some(())
}
