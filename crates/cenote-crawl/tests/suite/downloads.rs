//! What becomes of each sort of URL and answer.

use cenote_format::{Codec, Kind, Tensor};
use cenote_interop::Format;
use serde_json::json;

use super::{server::*, *};

/// The rows that failed, each with its reason.
fn reasons(dataset: &Dataset) -> Vec<(i64, String)> {
    let table = failures_of(dataset);
    let reasons = values(&table, "reason").into_iter().map(|own| own.as_str().unwrap().to_owned());
    sorted(numbers(&table, "row").into_iter().zip(reasons).collect())
}

#[test]
fn each_row_is_added_or_listed_with_its_reason() {
    let (scratch, server, patient) = (Scratch::new(), Server::start(), Server::start());
    // Each with its reason, and how often it is asked for.
    let cases = [
        ("ok/0", "", 1),
        ("flaky/1", "", 2),
        ("reset/2", "", 2),
        ("to//ok/3", "", 1),
        ("status/404", "status", 1),
        ("status/500", "status", 2),
        ("status/206", "status", 1),
        ("html", "html", 1),
        ("empty", "undecodable", 1),
        ("half", "undecodable", 1),
        ("damaged", "undecodable", 1),
        ("cut", "truncated", 2),
        ("vast", "too_large", 1),
        ("endless", "too_large", 1),
        ("large", "too_large", 1),
        ("loop", "redirects", 11),
        ("to/file:///a.png", "bad_url", 1),
    ];
    let others = [patient.url("busy/17"), "a.png".into(), String::new(), "one,too many".into()];
    let source = table(&scratch, cases.iter().map(|case| server.url(case.0)).chain(others));
    let (dataset, report) =
        imported(&source, from_urls().retries(1).max_size(3 << 20).max_pixels(9999));

    assert_eq!(whole_rows(&dataset), [0, 1, 2, 3, 17]);
    let expected = (0..).zip(cases.map(|case| case.1)).filter(|own| !own.1.is_empty());
    let expected = expected.chain([(18, "bad_url"), (19, "bad_url"), (20, "bad_row")]);
    assert_eq!(
        reasons(&dataset),
        expected.map(|(row, own)| (row, own.to_owned())).collect::<Vec<_>>()
    );
    assert_eq!(
        cases.map(|case| (case.0, server.count(case.0))),
        cases.map(|case| (case.0, case.2))
    );
    let tries = patient.with(|state| state.requests["busy/17"].clone());
    assert!(tries[1] - tries[0] >= Duration::from_secs(2), "it did not heed Retry-After");

    let urls = report.urls.unwrap();
    assert_eq!((report.rows_added, urls.failed, urls.reasons["too_large"]), (5, 16, 3));
    assert_eq!(report.columns, ["image", "n", "url", "caption"]);
    let failures = failures_of(&dataset);
    assert_eq!(urls.failures.unwrap(), failures.store().location());
    let at = numbers(&failures, "row").iter().position(|row| *row == 4).unwrap();
    assert_eq!(
        json!(
            ["url", "status", "detail", "job", "place"].map(|own| json(&failures, own)[at].clone())
        ),
        json!([server.url("status/404"), 404, "404 Not Found", "urls.csv", "urls.csv, line 6"])
    );
}

#[test]
fn a_drip_and_a_silence_time_out_and_plain_http_is_no_tls() {
    let (scratch, server) = (Scratch::new(), Server::start());
    let urls = [server.url("drip"), server.url("held")];
    let quick = from_urls().timeout(Duration::from_millis(500)).retries(0).give_up_after(0);
    let (dataset, _) = imported(&table(&scratch, urls), quick);
    assert_eq!(reasons(&dataset), [(0, "timeout".into()), (1, "timeout".into())]);

    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let source = table(&scratch, [format!("https://{}/", listener.local_addr().unwrap())]);
    let plain = thread::spawn(move || {
        let mut stream = listener.accept().unwrap().0;
        std::io::Write::write_all(&mut stream, b"HTTP/1.1 400 -\r\n\r\n").map(|()| stream)
    });
    let (dataset, _) = imported(&source, from_urls().give_up_after(0));
    assert_eq!(reasons(&dataset), [(0, "tls".into())]);
    plain.join().unwrap().unwrap();
}

#[test]
fn loopback_is_refused_by_number_and_by_name_and_nothing_is_recorded() {
    let (scratch, server) = (Scratch::new(), Server::start());
    let hosts = ["127.0.0.1", "localhost", "2130706433", "0x7f.1"].iter().enumerate();
    let urls = hosts.map(|(n, host)| format!("http://{host}:{}/ok/{n}", server.address.port()));
    let (source, dataset) = (table(&scratch, urls), unborn());
    assert_refused(
        &dataset,
        &source,
        options().urls("url"),
        &["4 rows", "line 2", "--allow-private"],
    );
    let (listed, report) = imported(&source, options().urls("url").give_up_after(0));
    assert_eq!((report.urls.unwrap().reasons["address"], listed.snapshot().len()), (4, 0));
    assert_eq!(server.total(), 0);

    add(&dataset, &source, from_urls());
    assert_eq!(whole_rows(&dataset), [0, 1, 2, 3]);
}

// Only Linux gives all of 127.0.0.0/8 to loopback.
#[cfg(target_os = "linux")]
#[test]
fn a_redirect_is_checked_like_any_url() {
    let (scratch, allowed, other) = (Scratch::new(), Server::at("127.0.0.2"), Server::start());
    let targets = [other.url("ok/1"), format!("//localhost:{}/ok/2", other.address.port())];
    let paths = ["ok/0".into(), format!("to/{}", targets[0]), format!("to/{}", targets[1])];
    let source = table(&scratch, paths.map(|path: String| allowed.url(path)));
    let only = options().urls("url").allow_address("127.0.0.2");
    let (dataset, _) = imported(&source, only.clone());
    assert_eq!(reasons(&dataset), [(1, "address".into()), (2, "address".into())]);
    assert_eq!(other.total(), 0);
    assert_eq!(whole_rows(&imported(&source, only.allow_address("127.0.0.1")).0), [0, 1, 2]);
}

#[test]
fn a_proxy_is_used_only_with_the_rule_lifted() {
    let (scratch, server, proxy) = (Scratch::new(), Server::start(), Server::start());
    let (source, through) =
        (table(&scratch, [server.url("ok/0")]), from_urls().proxy(proxy.url("")));
    assert_refused(&unborn(), &source, through.clone(), &["proxy", "--allow-private"]);
    assert_eq!(whole_rows(&imported(&source, through.allow_private(true)).0), [0]);
    assert_eq!((server.total(), proxy.total()), (0, 1));
}

#[test]
fn a_stalled_host_keeps_to_its_limit_and_holds_up_no_other() {
    let (scratch, stalled, quick) = (Scratch::new(), Server::start(), Server::start());
    let url = |n| match n {
        0..40 => stalled.url(format!("held/{n}")),
        40..60 => quick.url(format!("to/{}", stalled.url(format!("held/{n}")))),
        _ => quick.url(format!("ok/{n}")),
    };
    let (source, dataset) = (table(&scratch, (0..200).map(url)), unborn());
    let limits = from_urls().connections(5).host_connections(3).timeout(Duration::from_secs(600));
    thread::scope(|scope| {
        scope.spawn(|| add(&dataset, &source, limits.checkpoint(Duration::from_millis(100))));
        let watched = dataset.detached();
        wait_until(|| block_on(watched.refresh()).is_ok() && watched.snapshot().len() == 140);
        let held = stalled.with(|state| (state.held, state.is_open = true).0);
        assert_eq!(held, 3);
    });
    assert_eq!(whole_rows(&dataset), Vec::from_iter(0..200));
}

#[test]
fn an_outage_stops_the_import_and_costs_no_row() {
    let (scratch, server) = (Scratch::new(), Server::start());
    let (source, dataset) =
        (table(&scratch, (0..60).map(|n| server.url(format!("ok/{n}")))), unborn());
    let wary = from_urls().retries(0).give_up_after(10);
    add(&dataset, &source, wary.clone().limit(20));
    server.with(|state| state.is_down = true);
    assert_refused(&dataset, &source, wary.clone(), &["10 rows", "503", "run it again"]);
    server.with(|state| state.is_down = false);
    assert_eq!(add(&dataset, &source, wary).urls.unwrap().failures, None);
    assert_eq!(whole_rows(&dataset), Vec::from_iter(0..60));
}

#[test]
fn a_long_body_stays_byte_for_byte_unless_it_is_resized() {
    let (scratch, server) = (Scratch::new(), Server::start());
    let source = table(&scratch, [server.url("large"), server.url("ok/1")]);
    let images = |options| {
        let (dataset, _) = imported(&source, options);
        let mut images: Vec<_> =
            values(&dataset, "image").iter().map(|own| own.as_media().unwrap().clone()).collect();
        images.sort_by_key(|image| image.bytes().len());
        assert_eq!(images[0].bytes()[..], small(1));
        images.remove(1)
    };
    assert!(images(from_urls()).bytes()[..] == large());
    let shrunk = images(from_urls().resize(20));
    assert_eq!((shrunk.form().codec, &shrunk.form().shape[..]), (Codec::Jpeg, &[20, 27, 3][..]));
    // Hundreds of random pixels make each new one, so it is grey.
    let pixels: Tensor = cenote_media::decode(Kind::Image, &shrunk).unwrap();
    assert!(pixels.data().iter().all(|sample| (108..148).contains(sample)));
}

#[test]
fn every_format_of_table_gives_the_same_rows() {
    let (scratch, server) = (Scratch::new(), Server::start());
    let source = table(&scratch, (0..30).map(|n| server.url(format!("ok/{n}"))));
    let plain = imported(&source, options()).0;
    for format in [Format::Parquet, Format::Jsonl] {
        let (target, dataset) = (scratch.path(format.name()), unborn());
        exported(&plain, &target, format);
        (0..2).for_each(|index| _ = add(&dataset, &target, from_urls().share(index, 2)));
        assert_eq!(whole_rows(&dataset), Vec::from_iter(0..30));
    }
}

#[test]
fn urls_in_a_column_named_image_stay_beside_it() {
    let (scratch, server, dataset) = (Scratch::new(), Server::start(), unborn());
    scratch.write("t.csv", format!("image,text\n{0},a\n{0},b\n", server.url("ok/0")));
    let named = from_urls().urls("image");
    add(&dataset, &scratch.path("t.csv"), named.clone().limit(1));
    add(&dataset, &scratch.path("t.csv"), named);
    assert_eq!(json(&dataset, "image"), json!(["png 6×8×3", "png 6×8×3"]));
    assert_eq!(json(&dataset, "image_url"), json!([server.url("ok/0"), server.url("ok/0")]));
}

#[test]
fn a_dry_run_downloads_and_writes_nothing() {
    let (scratch, server) = (Scratch::new(), Server::start());
    let (source, dataset) = (table(&scratch, [server.url("ok/0"), server.url("html")]), unborn());
    let report = add(&dataset, &source, from_urls().dry_run(true));
    assert_eq!((report.rows_added, report.urls.unwrap().failed), (1, 1));
    assert!(block_on(dataset.store().is_empty()).unwrap());
}

#[test]
fn mistakes_are_named_before_any_request() {
    let (scratch, server) = (Scratch::new(), Server::start());
    let source = table(&scratch, [server.url("ok/0")]);
    for (options, words) in [
        (from_urls().urls("URL"), "no column \"URL\"; did you mean \"url\""),
        (from_urls().urls("n"), "not text"),
        (from_urls().urls("caption"), "line 2"),
        (from_urls().share(2, 2), "count from 0"),
        (from_urls().link(true), "--link"),
        (from_urls().kind(Kind::Audio).resize(9), "images alone"),
        (from_urls().connections(0), "--connections"),
        (from_urls().allow_address("everything"), "--allow-address"),
        (from_urls().user_agent("a\r\nb"), "--user-agent"),
        (options().resize(9), "need --urls"),
    ] {
        assert_refused(&unborn(), &source, options, &[words]);
    }
    assert_eq!(server.total(), 0);
    assert_refused(&unborn(), &source, from_urls().into_column("caption"), &["--into"]);
    scratch.images(&["pictures/a.png"]);
    let folder = block_on(import(&scratch.path("pictures"), &unborn(), from_urls()));
    assert!(folder.unwrap_err().to_string().contains("reads a table"));
}

#[test]
fn credentials_are_sent_and_never_stored() {
    let (scratch, server) = (Scratch::new(), Server::start());
    let urls = |user: &str, secret: &str| {
        [
            server.url("ok/0").replace("//", &format!("//{user}@")),
            server.url(format!("ok/1?w=9&X-Amz-Signature={secret}")),
            server.url(format!("html/2?sv=1&sig={secret}")),
            server.url("ok/3?id=7"),
        ]
    };
    let (dataset, report) = imported(&table(&scratch, urls("me:hush", "hush")), from_urls());
    assert_eq!(server.count("ok/1?w=9&X-Amz-Signature=hush"), 1);

    let texts = |dataset| -> Vec<_> {
        values(dataset, "url").iter().map(|url| url.as_str().unwrap().to_owned()).collect()
    };
    let failures = failures_of(&dataset);
    assert_eq!(
        sorted([texts(&dataset), texts(&failures)].concat()),
        sorted(urls("***", "***").into())
    );
    assert_eq!(numbers(&failures, "row"), [2]);
    assert_warns(&report.warnings, "is stored as ***");

    let secret = "https://me:hush@host/a?k=hush";
    let options = from_urls().annotations(secret).allow(secret).proxy(secret);
    assert!(!format!("{options:?}").contains("hush"));
}
