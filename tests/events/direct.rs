//! The direct-read protocol, against a page that the test writes instead of the kernel.

use callmon_events::kernel::Reading;
use callmon_events::page::{self, CAN_READ_COUNTER, HAS_SHORT_TIME, HAS_TIME, Header};
use std::cell::Cell;

fn create_running_page(pmc_width: u16, offset: u64) -> Header {
    Header { index: 3, capabilities: CAN_READ_COUNTER, pmc_width, offset, ..Header::default() }
}

fn read_page(page: Header, register: u64, cycles: u64) -> (Reading, bool) {
    // SAFETY: the page is a local.
    unsafe { page::read_counter(&page, |number| (number == 2).then_some(register), || cycles) }
}

#[test]
fn the_register_is_sign_extended_from_its_width() {
    for width in [32, 40, 48, 64] {
        // The kernel starts a counter below zero, and the bits above its width mean nothing.
        let (mask, page) = (u64::MAX >> (64 - width), create_running_page(width, 5_000_000_000));
        let count =
            |register: i64, noise: u64| read_page(page, register as u64 & mask | noise, 0).0.count;
        assert_eq!(count(-100, 0), 4_999_999_900);
        assert_eq!(count(100, !mask), 5_000_000_100);
        assert_eq!(count(0, 0) - count(-1, 0), 1);
    }
}

#[test]
fn a_counter_that_is_off_or_forbidden_is_not_touched() {
    for page in [
        Header { index: 0, ..create_running_page(48, 7) },
        Header { capabilities: 0, ..create_running_page(48, 7) },
    ] {
        // SAFETY: the page is a local.
        let (reading, is_current) =
            unsafe { page::read_counter(&page, |_| panic!("it would trap"), || 0) };
        assert_eq!((reading.count, is_current), (7, false));
    }
}

#[test]
fn a_read_retries_when_the_kernel_reschedules_the_event() {
    let (page, mut numbers) = (Cell::new(create_running_page(32, 1000)), Vec::new());
    let counter = |number| {
        numbers.push(number);
        page.set(Header { lock: 2, index: 32, ..create_running_page(32, 9000) });
        Some(5)
    };
    // SAFETY: the page is a local.
    assert_eq!(unsafe { page::read_counter(page.as_ptr(), counter, || 0) }.0.count, 9005);
    assert_eq!(numbers, [2, 31]);
}

#[test]
fn the_times_are_extrapolated_to_now() {
    let cycles = 1 << 60;
    let page = Header {
        capabilities: CAN_READ_COUNTER | HAS_TIME,
        time_enabled: 1000,
        time_running: 400,
        time_mult: 1 << 30,
        time_shift: 31,
        time_offset: (cycles / 2u64).wrapping_neg(),
        ..create_running_page(48, 0)
    };
    let expected = Reading { count: 0, enabled_ns: 1050, running_ns: 450 };
    assert_eq!(read_page(page, 0, cycles + 100).0, expected);

    // A clock of 16 bits has wrapped since the page was written.
    let short = Header {
        capabilities: page.capabilities | HAS_SHORT_TIME,
        time_cycles: cycles - 10,
        time_mask: 0xffff,
        ..page
    };
    assert_eq!(read_page(short, 0, 100).0, expected);
}
