//! `-e`: counts or samples perf events in each thread, and reads the system-wide ones.
//!
//! A program may have more threads than descriptors, and may close any of ours. So an event is
//! held by a mapping where that is enough, and by a descriptor only where it must be read.

mod plan;
mod read_overhead;
mod source;
mod system;
mod thread;

pub use plan::{CounterPlan, SessionOrigin};
pub use thread::ThreadCounters;
