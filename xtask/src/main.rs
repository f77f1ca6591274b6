//! Cenote's development tasks.
fn main() {}
