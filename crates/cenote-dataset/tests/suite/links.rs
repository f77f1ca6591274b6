//! Links to files and to stores in memory.

use std::{
    fs,
    io::{Read, Write},
    net::TcpListener,
    path::Path,
};

use bytes::Bytes;
use cenote_dataset::{
    Snapshot,
    engine::{Sample, same_cells},
    link_to, link_to_range,
};
use cenote_format::{
    Column, DType, ErrorKind, Kind, Link, RowId, Schema, Value,
    layout::{ChunkBuilder, Fragment, ObjectName, ObjectType, Span, Stamp, Target},
};
use cenote_store::Store;
use tempfile::tempdir;

use crate::{fixtures::*, values::assert_reads};

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

async fn linked(path: &Path, bytes: &[u8]) -> Value {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
    link_to(text(path)).await.unwrap().into()
}

/// A column of links that each claim to lead to the text `secret`.
async fn claiming(locations: &[String]) -> Snapshot {
    column_of(Column::text("c"), locations.iter().map(|to| Link::new(to, "secret").into())).await
}

#[tokio::test]
async fn links_of_any_kind_read_like_stored_samples() {
    let folder = tempdir().unwrap();
    let (file, pixels) = (png(1, &[30, 40, 3]), array(1, DType::U8, &[30, 40, 3]));
    let image = Value::from(cenote_media::inspect(Kind::Image, file.clone()).unwrap());
    for (column, bytes, value) in [
        (Column::image("c"), &file[..], image),
        (Column::text("c"), "żółć".as_bytes(), "żółć".into()),
        (Column::text("c"), b"", "".into()),
        (Column::new("c", Kind::Json), b"[1]", "[1]".into()),
        (Column::new("c", Kind::Bytes), &noise(1, 99_000), noise(1, 99_000).into()),
    ] {
        let link = linked(&folder.path().join("a #1%?.bin"), bytes).await;
        let snapshot = column_of(column, [value.clone(), link.clone(), Value::Null, link]).await;
        snapshot.allow_links(text(folder.path())).unwrap();
        assert_reads(&snapshot, &[value.clone(), value.clone(), Value::Null, value]).await;
        let bounds = snapshot.segments(&["c"]).await.unwrap()[0].bounds("c").unwrap();
        assert_eq!((bounds.min, bounds.max), (None, None));
        if bytes == file {
            let part = cell(&snapshot, 1).await.read_region(&[3..9, 5..6]).await.unwrap();
            assert_eq!(part, pixels.slice(&[3..9, 5..6]).unwrap());
        }
    }
}

#[tokio::test]
async fn a_range_of_a_file_is_an_array_whose_slabs_are_checked_alone() {
    let (folder, volume) = (tempdir().unwrap(), array(1, DType::I16, &[50, 100, 100]));
    let (path, mut file) =
        (folder.path().join("volume.npy"), [&[7; 128], &volume.data()[..], b"end"].concat());
    fs::write(&path, &file).unwrap();
    let link = link_to_range(text(&path), 128..1_000_128).await.unwrap();
    let link = link.into_array(DType::I16, [50, 100, 100]).unwrap();
    let snapshot = column_of(Column::tensor("c", DType::I16), [link.into()]).await;
    assert!(snapshot.store().stats().bytes_written < 1000);
    snapshot.allow_links(text(&path)).unwrap();
    let cell = cell(&snapshot, 0).await;
    assert!(cell.read().await.unwrap() == volume.clone().into());

    file[900_000] ^= 1;
    fs::write(&path, &file).unwrap();
    let region = [10..12, 4..6];
    assert_eq!(cell.read_region(&region).await.unwrap(), volume.slice(&region).unwrap());
    assert_fails(cell.read_region(&[44..46]).await, ErrorKind::Corrupt, "has changed");
    fs::write(&path, &file[..1000]).unwrap();
    assert_fails(cell.read_region(&region).await, ErrorKind::Corrupt, "has changed");
}

#[tokio::test]
async fn a_changed_or_missing_target_is_an_error() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("note.txt");
    let snapshot = column_of(Column::text("c"), [linked(&path, b"first").await]).await;
    snapshot.allow_links(text(folder.path())).unwrap();
    let read = || snapshot.get("c", RowId(0));
    assert_eq!(read().await.unwrap(), "first".into());
    for other in ["other", "firs", "first!", ""] {
        fs::write(&path, other).unwrap();
        let words = format!("column \"c\": the link to {path:?}: its target has changed");
        assert_fails(read().await, ErrorKind::Corrupt, &words);
    }
    fs::remove_file(&path).unwrap();
    assert_fails(read().await, ErrorKind::Corrupt, "its target is missing");
    assert_fails(link_to(text(&path)).await, ErrorKind::NotFound, "note.txt");
    fs::write(&path, "first").unwrap();
    assert_eq!(read().await.unwrap(), "first".into());
}

#[tokio::test]
async fn shapes_copies_and_comparisons_need_no_target() {
    let link = |name, seed| Value::from(Link::new(name, png(seed, &[6, 8, 3])));
    let values = [
        link("/gone/a.png", 1),
        link("/gone/a.png", 1),
        link("/gone/b.png", 1),
        link("/gone/a.png", 2),
        png(1, &[6, 8, 3]).into(),
    ];
    let snapshot = column_of(Column::image("c"), values).await;
    let cells = snapshot.cells("c", &ids(0..5)).await.unwrap();
    assert_eq!(cells[0].form().unwrap().to_string(), "png 6×8×3");
    assert_eq!(cells[0].size(), cells[4].size());
    assert_eq!(cells[2].link_location().await.unwrap().unwrap(), "/gone/b.png");
    assert_eq!(cells[4].link_location().await.unwrap(), None);
    let same = same_cells(&vec![cells[0].clone(); 5], &cells).await.unwrap();
    assert_eq!(same, [true, true, false, false, false]);

    let (mut writer, column) = (writer(&snapshot, 0), &snapshot.schema().columns()[0]);
    for (id, sample) in ids(0..5).into_iter().zip(Sample::of_cells(&cells).await.unwrap()) {
        writer.put_sample(column, id, writer.stamp(), sample).unwrap();
    }
    let copy = written(&snapshot, &mut writer).await;
    assert_eq!(
        same_cells(&copy.cells("c", &ids(0..5)).await.unwrap(), &cells).await.unwrap(),
        [true; 5]
    );
    let fragment = copy.fragment(&(0..5).into()).await.unwrap();
    copy.storage().verify_chunk(fragment.chunks().next().unwrap(), column).await.unwrap();
}

#[cfg(unix)]
#[tokio::test]
async fn only_files_that_are_really_in_an_allowed_folder_are_read() {
    use std::os::unix::fs::symlink;
    let root = tempdir().unwrap();
    let at = |path: &str| format!("{}/{path}", text(root.path()));
    for path in ["data/a", "data/deep/b", "data-private/a", "outside"] {
        linked(Path::new(&at(path)), b"secret").await;
    }
    symlink(at("outside"), at("data/file-out")).unwrap();
    symlink(at("data-private"), at("data/folder-out")).unwrap();
    symlink(at("data"), at("alias")).unwrap();
    let inside = [
        at("data/a"),
        at("data/deep/../a"),
        at("alias/deep/b"),
        format!("file://{}", at("data/a")),
    ];
    let outside = [
        "outside",
        "absent",
        "data-private/a",
        "data/../outside",
        "data/file-out",
        "data/folder-out/a",
        "data/folder-out/../outside",
    ]
    .map(at);
    let snapshot =
        claiming(&[&inside[..], &outside, &[at("data/absent/../file-out")]].concat()).await;

    let words = format!("{:?}, name that or a folder above it in CENOTE_ALLOW_LINKS", at("data"));
    assert_fails(snapshot.get("c", RowId(0)).await, ErrorKind::InvalidInput, &words);
    snapshot.allow_links(&at("alias/")).unwrap();
    assert_eq!(snapshot.take("c", &ids(0..4)).await.unwrap(), vec!["secret".into(); 4]);
    for id in 4..11 {
        assert_fails(snapshot.get("c", RowId(id)).await, ErrorKind::InvalidInput, "allow_links");
    }
    assert_fails(snapshot.get("c", RowId(11)).await, ErrorKind::Corrupt, "missing");
    assert_fails(cold(&snapshot).get("c", RowId(0)).await, ErrorKind::InvalidInput, "allow_links");
}

#[tokio::test]
async fn prefixes_of_urls_match_by_whole_parts() {
    let locations = ["links/a/x", "links/a/b/y", "links/ab/x", "links/x", "links2/a/x"];
    let locations = locations.map(|path| format!("memory://{path}"));
    for location in &locations {
        let (folder, name) = location.rsplit_once('/').unwrap();
        Store::open(folder).unwrap().put(name, vec![Bytes::from("secret")]).await.unwrap();
    }
    assert_eq!(link_to(&locations[0]).await.unwrap().sample(), &Bytes::from("secret").into());
    let snapshot = claiming(&locations).await;
    snapshot.allow_links("MEMORY://links/a/").unwrap();
    assert_eq!(snapshot.take("c", &ids(0..2)).await.unwrap(), vec!["secret".into(); 2]);
    for id in 2..5 {
        assert_fails(snapshot.get("c", RowId(id)).await, ErrorKind::InvalidInput, "allow_links");
    }
    assert_fails(snapshot.allow_links(""), ErrorKind::InvalidInput, "empty");
}

#[tokio::test]
async fn the_variable_allows_places_too() {
    const NAME: &str = "CENOTE_ALLOW_LINKS";
    let Ok(places) = std::env::var(NAME) else {
        // A variable is the whole process's, so the test runs again in another.
        let folder = tempdir().unwrap();
        let rerun = std::process::Command::new(std::env::current_exe().unwrap())
            .args(["--exact", "links::the_variable_allows_places_too"])
            .env(NAME, format!("memory://elsewhere,, {}/in", text(folder.path())))
            .output();
        return assert!(String::from_utf8(rerun.unwrap().stdout).unwrap().contains("1 passed"));
    };
    let folder = Path::new(places.rsplit(", ").next().unwrap());
    let links =
        [linked(&folder.join("a"), b"a").await, linked(&folder.with_file_name("b"), b"b").await];
    let snapshot = column_of(Column::text("c"), links).await;
    assert_eq!(snapshot.get("c", RowId(0)).await.unwrap(), "a".into());
    assert_fails(snapshot.get("c", RowId(1)).await, ErrorKind::InvalidInput, NAME);
}

#[tokio::test]
async fn no_credential_goes_into_a_link() {
    let write = async |location: &str| {
        let schema = Schema::new([Column::text("c")]).unwrap();
        Snapshot::from_rows(Store::memory(), schema, [vec![Link::new(location, "x").into()]]).await
    };
    let web = [
        "?X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=hush&X-Amz-Signature=hush",
        "?AWSAccessKeyId=hush&Expires=1",
        "?x-goog-signature=hush",
        "?GoogleAccessId=me&Expires=1&Signature=hush",
        "?sv=2022-11-02&sp=r&sig=hush",
        "?Policy=e30_&Signature=hush&Key-Pair-Id=K1",
        "?alt=media&token=hush",
        "?id=7&access%5Ftoken=hush",
        "?apiKey=hush",
        "?t=eyJhush.hush.hush",
        "?url=http%3A%2F%2F127.0.0.1%2Fa%3Fsig%3Dhush",
        "#access_token=hush",
        ";jsessionid=hush",
    ];
    let web = web.map(|query| format!("http://127.0.0.1/a.txt{query}"));
    let others =
        ["http://me:hush@127.0.0.1/a", "s3://b/a?X-Amz-Signature=hush", "az://c/a?sig=hush"];
    for location in web.iter().map(String::as_str).chain(others) {
        let error = write(location).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput, "{location}");
        let shown = format!("{error} {:?}", Link::new(location, "x"));
        assert!(shown.contains("allowed place") && !shown.contains("hush"), "{shown}");
    }
    for query in ["?id=7", "?key=photos/a.jpg&versionId=3", "?design=1&token=", "/token=1/a"] {
        let location = format!("http://127.0.0.1/get{query}");
        let stored = cell(&write(&location).await.unwrap(), 0).await.link_location().await;
        assert_eq!(stored.unwrap().unwrap(), location);
    }
}

#[tokio::test]
async fn a_signed_link_of_the_first_release_reads_and_is_shown_unsigned() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let place = format!("http://{}", listener.local_addr().unwrap());
    let server = std::thread::spawn(move || {
        ["200 OK", "403 Forbidden"].map(|status| {
            let (mut connection, mut request) = (listener.accept().unwrap().0, [0; 4096]);
            let length = connection.read(&mut request).unwrap();
            let answer =
                format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: 1\r\n\r\nx");
            connection.write_all(answer.as_bytes()).unwrap();
            String::from_utf8_lossy(&request[..length]).into_owned()
        })
    });
    let (column, location) = (Column::text("c"), format!("{place}/a?X-Amz-Signature=hush"));
    let target = Target::new(&Link::new(&location, "x"), location, None).to_payload().unwrap();
    let mut chunk = ChunkBuilder::new(&column);
    chunk.push_link(Value::from("x").form().unwrap(), 1, &target);
    let chunk = chunk.seal(ObjectName::new(ObjectType::Chunk, 0, 0)).unwrap().chunk.into();
    let spans = [Span { ids: 0..1, chunk, row: 0, stamp: Stamp(1) }].into_iter().collect();
    let snapshot = column_of(column, []).await;
    let cells = [(snapshot.schema().columns()[0].id(), spans)].into();
    let snapshot = snapshot.patched(&Fragment { ids: (0..1).into(), cells }.into()).await.unwrap();

    snapshot.allow_links(&format!("{place}?token=other")).unwrap();
    let cell = cell(&snapshot, 0).await;
    assert_eq!(cell.read().await.unwrap(), "x".into());
    assert_eq!(cell.link_location().await.unwrap().unwrap(), format!("{place}/a"));
    let refused = cell.read().await.unwrap_err().to_string();
    assert!(refused.contains("403") && !refused.contains("hush"), "{refused}");
    assert!(server.join().unwrap()[0].starts_with("GET /a?X-Amz-Signature=hush HTTP"));
}
