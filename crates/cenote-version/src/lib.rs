//! Commits, branches, diff, merge and maintenance of Cenote datasets.
