//! The functions of callmon.h.

use super::{regions, set_recording};
use crate::api_types::{Error, Options, Sizes};
use crate::control::requests::Request;
use crate::entry::requests::send_request;
use crate::entry::stubs::export_with_caller;
use core::ffi::{c_char, c_int, c_uint};

#[unsafe(no_mangle)]
unsafe extern "C" fn callmon_init(options: *const Options) -> c_int {
    send_request(Request::Init, options as usize)
}

#[unsafe(no_mangle)]
extern "C" fn callmon_term() -> c_int {
    send_request(Request::Term, 0)
}

#[unsafe(no_mangle)]
extern "C" fn callmon_pause() -> c_int {
    send_request(Request::Pause, 0)
}

extern "C" fn resume(_: usize, _: usize, hook: usize, sp: usize, fp: usize) -> c_int {
    set_recording(1, 0, hook, sp, fp)
}

export_with_caller!(callmon_resume => resume);
export_with_caller!(callmon_region_begin => regions::begin_region);
export_with_caller!(callmon_region_end => regions::end_region);

#[unsafe(no_mangle)]
extern "C" fn callmon_status() -> c_int {
    send_request(Request::Status, 0).max(0)
}

#[unsafe(no_mangle)]
extern "C" fn callmon_clear() -> c_int {
    send_request(Request::Clear, 0)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn callmon_dump(name: *const c_char) -> c_int {
    send_request(Request::Dump, name as usize)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn callmon_get_sizes(sizes: *mut Sizes) -> c_int {
    send_request(Request::Sizes, sizes as usize)
}

#[unsafe(no_mangle)]
extern "C" fn callmon_set_sampling_period(microseconds: c_uint) -> c_int {
    send_request(Request::SetPeriod, microseconds as usize)
}

#[unsafe(no_mangle)]
extern "C" fn callmon_error_message(code: c_int) -> *const c_char {
    Error::from_code(code).map_or(c"no error", Error::get_message).as_ptr()
}
