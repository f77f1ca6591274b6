//! Tests of Cenote as a whole, in one binary with a module a topic.

mod stores;
