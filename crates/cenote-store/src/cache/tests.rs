use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use rand::rngs::StdRng;
use rand::{Rng, RngCore, SeedableRng};

use super::*;

const MIB: u64 = 1 << 20;

fn object(length: u64) -> Vec<u8> {
    let mut bytes = vec![0; length as usize];
    StdRng::seed_from_u64(length).fill_bytes(&mut bytes[..100_003]);
    for start in (100_003..bytes.len()).step_by(100_003) {
        bytes.copy_within(..100_003.min(length as usize - start), start);
    }
    bytes
}

/// Reads as a store does, checks the bytes, and gives how many had to be fetched.
fn read(cache: &Cache, object: &[u8], range: Range<u64>) -> u64 {
    let of = |part: &Range<u64>| &object[part.start as usize..part.end as usize];
    let key = Key::new(&cache.store, "a");
    let Found { mut bytes, gaps } = cache.find_now(&key, range.clone()).unwrap();
    assert!(gaps.len() <= MAX_GAPS);
    bytes.resize(of(&range).len(), 0);
    for gap in &gaps {
        bytes[(gap.start - range.start) as usize..][..of(gap).len()].copy_from_slice(of(gap));
        cache.keep_now(&key, gap.start, of(gap)).unwrap();
    }
    assert!(bytes == of(&range), "{range:?}");
    gaps.iter().map(|gap| gap.end - gap.start).sum()
}

/// Reads all of the object in steps of this size, in a scattered order.
fn epoch(cache: &Cache, object: &[u8], step: u64) -> u64 {
    let (length, steps) = (object.len() as u64, (object.len() as u64).div_ceil(step));
    let starts = (0..steps).map(|nth| nth * 7919 % steps * step);
    starts.map(|start| read(cache, object, start..length.min(start + step))).sum()
}

fn files(cache: &Cache) -> Vec<PathBuf> {
    let folder = fs::read_dir(cache.folder.enter().unwrap().unwrap()).unwrap();
    let mut files: Vec<_> = folder.map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files
}

fn disk_usage(cache: &Cache) -> u64 {
    files(cache).iter().map(|file| file.metadata().unwrap().blocks() * 512).sum()
}

/// Makes it look as if nothing has been used for so long, and a sweep is due.
fn age(cache: &Cache, minutes: u64) {
    let then = SystemTime::now() - Duration::from_secs(60 * minutes);
    files(cache).iter().for_each(|file| File::open(file).unwrap().set_modified(then).unwrap());
    let ledger = cache.folder.enter().unwrap().unwrap().join("ledger");
    let mut fields = fs::read(&ledger).unwrap()[..8].to_vec();
    let swept = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() - 100;
    fields.extend(swept.to_le_bytes());
    fields.extend(u64::from(crc32fast::hash(&fields)).to_le_bytes());
    fs::write(ledger, fields).unwrap();
}

#[test]
fn reads_with_other_boundaries_hit_and_no_byte_is_kept_twice() {
    let (folder, object) = (tempfile::tempdir().unwrap(), object(9 * MIB));
    let cache = Cache::new(folder.path(), 100 * MIB, "s3://b");
    let mut random = StdRng::seed_from_u64(1);
    for _ in 0..200 {
        let (start, scale) = (random.random_range(0..8 * MIB), random.random_range(1..20));
        read(&cache, &object, start..start + random.random_range(1..1 << scale));
    }
    epoch(&cache, &object, 1_000_000);
    assert_eq!([37_001, 600_000, 9 * MIB].map(|step| epoch(&cache, &object, step)), [0; 3]);
    assert!(disk_usage(&cache) < 9 * MIB + 100_000);
    let other = Cache::new(folder.path(), 100 * MIB, "s3://other");
    assert_eq!(read(&other, &object, 0..10), 10);
}

#[test]
fn damage_is_a_miss_and_heals() {
    let (folder, object) = (tempfile::tempdir().unwrap(), object(300_000));
    let cache = Cache::new(folder.path(), 100 * MIB, "s3://b");
    let mut random = StdRng::seed_from_u64(2);
    epoch(&cache, &object, 50_000);
    for _ in 0..300 {
        let files = files(&cache);
        let path = &files[random.random_range(0..files.len())];
        let file = File::options().write(true).open(path).unwrap();
        let place = random.random_range(0..=file.metadata().unwrap().len());
        match random.random_range(0..4) {
            0 => fs::remove_file(path).unwrap(),
            1 => file.set_len(place).unwrap(),
            2 => file.write_all_at(&[0; 64], place).unwrap(),
            _ => file.write_all_at(&[random.random()], place).unwrap(),
        }
        // The first pass drops the segment, with what it had already read of it.
        epoch(&cache, &object, 70_000);
        epoch(&cache, &object, 70_000);
        assert_eq!(epoch(&cache, &object, 300_000), 0);
    }
}

#[test]
fn a_cache_that_is_too_small_keeps_its_share_and_stops_writing() {
    let (folder, object) = (tempfile::tempdir().unwrap(), object(8 * MIB));
    let cache = Cache::new(folder.path(), 2 * MIB, "s3://b");
    epoch(&cache, &object, 40_000);
    let contents = || files(&cache).iter().map(|f| f.metadata().unwrap().len()).collect::<Vec<_>>();
    let before = contents();
    for minutes in [0, 600] {
        age(&cache, minutes);
        let fetched = epoch(&cache, &object, 20_000);
        assert!((6 * MIB..6 * MIB + 100_000).contains(&fetched), "{fetched}");
    }
    assert!(contents().iter().zip(before).all(|(now, then)| (then..then + 40_000).contains(now)));
    assert!(disk_usage(&cache) <= 2 * MIB);
}

#[test]
fn only_an_idle_dataset_makes_way_for_another() {
    let (folder, object) = (tempfile::tempdir().unwrap(), object(MIB));
    let [old, new] = ["s3://old", "s3://new"].map(|at| Cache::new(folder.path(), 1_100_000, at));
    epoch(&old, &object, 100_000);
    age(&old, 20);
    assert_eq!(epoch(&old, &object, 100_000), 0);
    assert_eq!([(); 2].map(|()| epoch(&new, &object, MIB / 4)), [MIB; 2]);
    age(&old, 20);
    assert_eq!([(); 2].map(|()| epoch(&new, &object, MIB / 4)), [MIB, 0]);
    assert!(disk_usage(&new) <= 1_100_000);
}

#[test]
fn the_folder_is_private_and_may_be_deleted() {
    let (parent, object) = (tempfile::tempdir().unwrap(), object(MIB));
    let cache = Cache::new(&parent.path().join("a/b"), 100 * MIB, "s3://b");
    for _ in 0..2 {
        assert_eq!([(); 2].map(|()| read(&cache, &object, 0..10)), [10, 0]);
        assert!(files(&cache).iter().all(|file| file.metadata().unwrap().mode() & 0o77 == 0));
        fs::remove_dir_all(parent.path().join("a")).unwrap();
    }
    let folder = cache.folder.enter().unwrap().unwrap();
    fs::set_permissions(folder, fs::Permissions::from_mode(0o755)).unwrap();
    fs::write(parent.path().join("file"), "").unwrap();
    for cache in [cache.clone(), Cache::new(&parent.path().join("file"), MIB, "s3://b")] {
        let message = cache.folder.enter().unwrap_err().to_string();
        assert!(message.contains("CENOTE_CACHE_DIR"), "{message}");
    }
}
