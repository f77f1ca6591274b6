//! Clients for buckets and web servers.

use std::io;
use std::sync::Arc;

use crate::location::Bucket;
use crate::objects::Objects;

pub(crate) fn check_unused(_: &[(String, String)]) -> io::Result<()> {
    Ok(())
}

pub(crate) fn bucket(_: Bucket, _: &[(String, String)]) -> io::Result<Arc<Objects>> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn http(_: url::Url, _: &[(String, String)]) -> io::Result<Arc<Objects>> {
    Err(io::ErrorKind::Unsupported.into())
}
