//! Servers that the tests of Cenote as a whole start on loopback, and stop when they are dropped.

mod azurite;
mod child;
mod http;
mod minio;
mod proxy;

pub use azurite::Azurite;
pub use http::{HttpServer, Ranges, Request, Response};
pub use minio::Minio;
pub use proxy::{Fault, Passed, Proxy};
