//! Events through the Rust API.
#![cfg(not(feature = "disabled"))]

use callmon::{Error, Mode, Session};
use callmon_format::chunks::Chunks;
use callmon_format::records::{kind, path};

callmon::manual_start!();

#[test]
fn a_session_counts_the_events_that_it_chose_in_a_region() {
    let timed = |events| Session::builder().mode(Mode::Timed).events(events);
    assert_eq!(timed("no-such-event").start().err(), Some(Error::Event));

    let directory = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("events");
    let _ = std::fs::remove_dir_all(&directory);
    std::fs::create_dir(&directory).unwrap();
    let session = timed("context-switches").dump_to(directory.join("profile")).start().unwrap();
    let region = callmon::region(c"naps");
    (0..20).for_each(|_| std::thread::sleep(std::time::Duration::from_millis(1)));
    drop((region, session));

    let bytes = std::fs::read(directory.join("profile")).unwrap();
    let paths = Chunks::new(&bytes).filter(|chunk| chunk.header.kind == kind::PATHS);
    let counts =
        paths.flat_map(|chunk| chunk.read_entries()).map(|entry| entry.get_value(path::EVENTS));
    let counts: Vec<_> = counts.collect();
    assert!(matches!(counts[..], [20..=60]), "{counts:?}");
}
