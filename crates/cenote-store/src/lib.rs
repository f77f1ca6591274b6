//! Bytes in and out of disks and buckets, for Cenote.
