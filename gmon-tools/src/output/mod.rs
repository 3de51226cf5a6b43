//! Turns the results of analysis into text and files. It computes no costs.

pub mod export;
pub mod render;
