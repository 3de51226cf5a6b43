//! Hardware traces of addresses and cycles, such as the exports of TI's XDS560 probe.
//!
//! `trace` accumulates the rows by address, `code` symbolizes the addresses, `analysis` and
//! `convert` build report rows or a profile from both, and `print` writes the rows.

pub mod analysis;
pub mod cells;
pub mod code;
pub mod convert;
mod csv_reader;
pub mod cycles;
mod function_list;
pub mod print;
pub mod trace;

pub use csv_reader::MAKE_FUNCTION_LIST;
