//! Read-only stores on web servers.

use std::io::{self, ErrorKind::*};

use cenote_integration_tests::{HttpServer, Ranges, Response};
use cenote_store::Store;
use futures::executor::block_on;
use tempfile::TempDir;

use super::conformance::{ODD_NAMES, RANGED_BYTES, check_ranges};
use super::{assert_has, pattern, refused};

fn site() -> io::Result<TempDir> {
    let folder = tempfile::tempdir()?;
    let store = Store::open(&format!("{}/my set", folder.path().display()))?;
    block_on(store.put_hint("data", pattern(RANGED_BYTES)))?;
    block_on(store.put_hint("empty", pattern(0)))?;
    ODD_NAMES.into_iter().try_for_each(|name| block_on(store.put_hint(name, name.into())))?;
    Ok(folder)
}

#[test]
fn reads_work_whether_or_not_the_server_honours_ranges() -> io::Result<()> {
    let site = site()?;
    for ranges in [Ranges::Honoured, Ranges::Ignored] {
        let server = HttpServer::files(site.path(), ranges);
        let store = Store::open(&format!("{}/my%20set/", server.url()))?;
        block_on(check_ranges(&store))?;
        assert_eq!(
            (block_on(store.size("data"))?, block_on(store.size("empty"))?),
            (RANGED_BYTES as u64, 0)
        );
        refused(block_on(store.get("absent")), NotFound);
        refused(block_on(store.size("absent")), NotFound);
        for name in ODD_NAMES {
            assert_eq!(block_on(store.get(name))?, name);
        }
        assert_eq!(block_on(Store::open(&server.url())?.get("my set/%20"))?, "%20");
        assert_eq!(
            block_on(Store::open(&format!("{}/my set/data", server.url()))?.get_range("", 0..9))?,
            pattern(9)
        );
    }
    Ok(())
}

#[test]
fn writes_and_listings_are_refused() -> io::Result<()> {
    let server = HttpServer::start(|_| Response::new(200, ""));
    let store = Store::open(&server.url())?;
    assert_has(&refused(block_on(store.check_create_only("probe")), Unsupported), &["read-only"]);
    refused(block_on(store.put("x", Vec::new())), Unsupported);
    refused(block_on(store.put_hint("x", "a".into())), Unsupported);
    refused(block_on(store.delete("x")), Unsupported);
    assert_has(&refused(block_on(store.list("")), Unsupported), &["cannot list"]);
    Ok(())
}

#[test]
fn a_query_and_a_password_are_sent_but_never_shown() -> io::Result<()> {
    let site = site()?;
    let server = HttpServer::start(move |request| {
        // The Base64 of `me:hush@`.
        let admitted = request.query == "sig=hush%2F1"
            && request.header("authorization") == "Basic bWU6aHVzaEA=";
        match &*request.path {
            _ if !admitted => Response::new(403, request.query.clone()),
            "/my set/odd" => Response::new(400, request.query.clone()),
            _ => Response::file(site.path(), request, Ranges::Honoured),
        }
    });
    let open = |query| {
        Store::open(&format!("{}/my%20set?{query}", server.url().replace("//", "//me:hush%40@")))
    };
    let store = open("sig=hush%2F1")?;
    assert_eq!(block_on(store.get_range("data", 0..9))?, pattern(9));
    assert_eq!(store.location(), format!("{}/my%20set", server.url()));
    for shown in [
        format!("{store:?}"),
        refused(block_on(store.get("absent")), NotFound),
        refused(block_on(store.get("odd")), Other),
        refused(block_on(open("sig=hush2")?.get("data")), PermissionDenied),
    ] {
        assert!(shown.contains(store.location()) && !shown.contains("hush"), "{shown}");
    }
    Ok(())
}
