//! Tests of Cenote as a whole.
