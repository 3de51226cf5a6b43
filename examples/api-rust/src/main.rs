//! Profiles one scope, and keeps the profile when a panic leaves it.
//!
//!     cargo run && callmon tree sums.profile

callmon::manual_start!();

fn sums() -> Result<(), callmon::Error> {
    let _session =
        callmon::Session::builder().mode(callmon::Mode::Timed).dump_to("sums.profile").start()?;
    for round in 1..=3u64 {
        let _region = callmon::region(c"round");
        let sum = std::thread::spawn(move || {
            let _region = callmon::region(c"sum");
            (0..round * 100_000).map(std::hint::black_box).sum::<u64>()
        });
        assert!(sum.join().is_ok() && round < 3, "the third round always fails");
    }
    Ok(())
}

fn main() {
    assert!(std::panic::catch_unwind(sums).is_err());
}
