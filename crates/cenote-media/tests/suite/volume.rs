//! DICOM against pydicom, and NIfTI against nibabel.

use cenote_format::{ErrorKind, Kind, Tensor};
use cenote_media::{decode, inspect, is_dicom, kind_of_name};
use tempfile::TempDir;

use crate::{
    damage,
    references::{output, python, read, real_files},
};

#[test]
#[ignore = "needs CENOTE_TEST_DATA and CENOTE_TEST_PYTHON"]
fn volumes_match_pydicom_and_nibabel() {
    let (folder, files) = (TempDir::new().unwrap(), real_files("medical"));
    let script = include_str!("volume.py");
    let listing = output(python().args(["-c", script]).arg(folder.path()).args(&files));
    let listing = String::from_utf8(listing).unwrap();
    assert!(listing.lines().count() > files.len() + 25);

    for (number, line) in listing.lines().enumerate() {
        let fields: Vec<&str> = line.split('\t').collect();
        let (name, dtype) = (fields[0], fields[1].parse().unwrap());
        let shape: Vec<usize> = fields[2..].iter().map(|length| length.parse().unwrap()).collect();
        let expected = Tensor::new(dtype, shape, read(folder.path().join(format!("{number}.raw"))));
        let (file, expected) = (read(name), expected.unwrap());

        assert_eq!(kind_of_name(name), Some(Kind::Volume));
        let media =
            inspect(Kind::Volume, file.clone()).unwrap_or_else(|error| panic!("{name}: {error}"));
        let decoded = decode(Kind::Volume, &media).unwrap();
        assert!(decoded == expected, "{name}: {decoded:?} is not {expected:?}");

        let cut = inspect(Kind::Volume, file.slice(..file.len() * 3 / 4)).unwrap_err();
        assert!(cut.to_string().contains("truncated"), "{name}: {cut}");
        damage::check(Kind::Volume, &file, if file.len() < 20_000 { 300 } else { 20 });
    }
}

/// Decoders of JPEG round differently, so only the one that Pillow uses can agree with it.
#[cfg(feature = "turbojpeg")]
#[test]
#[ignore = "needs CENOTE_TEST_PYTHON"]
fn compressed_dicom_matches_pydicom() {
    use rand::prelude::*;

    let folder = TempDir::new().unwrap();
    let listing = output(python().args(["-c", include_str!("dicom.py")]).current_dir(&folder));
    let listing = String::from_utf8(listing).unwrap();
    assert_eq!(listing.lines().count(), 59);

    let mut faults = Vec::new();
    for line in listing.lines() {
        let fields: Vec<&str> = line.split('\t').collect();
        let (name, path) = (fields[0], folder.path().join(fields[0]));
        let media = inspect(Kind::Volume, read(&path));
        if let [_, words] = fields[..] {
            assert!(media.unwrap_err().to_string().contains(words), "{name}");
            continue;
        }
        let media = media.unwrap_or_else(|error| panic!("{name}: {error}"));
        let ours = decode(Kind::Volume, &media).unwrap_or_else(|error| panic!("{name}: {error}"));
        let shape: Vec<usize> = fields[3..].iter().map(|length| length.parse().unwrap()).collect();
        let answer = read(folder.path().join(path.file_name().unwrap()).with_extension("dcm.raw"));
        let theirs = Tensor::new(fields[2].parse().unwrap(), shape, answer).unwrap();
        assert_eq!((ours.dtype(), ours.shape()), (theirs.dtype(), theirs.shape()), "{name}");
        let pairs = ours.numbers().zip(theirs.numbers());
        let worst = pairs.map(|(a, b)| (a.as_f64() - b.as_f64()).abs()).fold(0.0, f64::max);
        if worst > fields[1].parse().unwrap() {
            faults.push(format!("{name}: off by {worst}"));
        }

        // A write reads only the frames' headers, so a read may still find damage.
        let mut random = StdRng::seed_from_u64(1);
        for _ in 0..if ours.data().len() < 40_000 { 60 } else { 0 } {
            if let Ok(harmed) = inspect(Kind::Volume, damage::harm(media.bytes(), &mut random))
                && let Err(error) = decode(Kind::Volume, &harmed)
            {
                assert_eq!(error.kind(), ErrorKind::Corrupt, "{name}: {error}");
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn dicom_is_known_by_its_first_bytes() {
    let file = dicom(EXPLICIT, 1, PIXEL);
    assert!(is_dicom(&file) && !is_dicom(&file[..131]) && !is_dicom(&file[1..]));
    let bare = [5, 8, 0x16].map(|element| [8, 0, element, 0, 2, 0, 0, 0, b'a', b' ']).concat();
    assert!(is_dicom(&bare));
    assert!(!is_dicom(&[&[8][..], &[0; 500]].concat()) && !is_dicom(&[2, 0, 0, 0].repeat(100)));
    let directory = [&file[..132], b"\x02\0\x02\0UI\x14\x001.2.840.10008.1.3.10"].concat();
    assert!(!is_dicom(&directory));
}

/// A DICOM file with 16-bit pixels, whose `rest` follows their attributes.
fn dicom(syntax: &str, side: u16, rest: &[u8]) -> Vec<u8> {
    let mut file = [&[0; 128][..], b"DICM\x02\0\x10\0UI", &[syntax.len() as u8, 0]].concat();
    file.extend(syntax.as_bytes());
    for (element, value) in [(0x10, side), (0x11, side), (0x100, 16)] {
        file.extend(
            [0x28, element, u16::from_le_bytes(*b"US"), 2, value].map(u16::to_le_bytes).concat(),
        );
    }
    [&file, rest].concat()
}

const EXPLICIT: &str = "1.2.840.10008.1.2.1\0";
const PIXEL: &[u8] = b"\xe0\x7f\x10\0OW\0\0\x02\0\0\0\x01\x02";

#[test]
fn deep_sequences_and_their_icons_are_passed_over() {
    let open = b"\x88\0\0\x02SQ\0\0\xff\xff\xff\xff\xfe\xff\0\xe0\xff\xff\xff\xff".repeat(100_000);
    let icon = b"\x28\0\x10\0US\x02\0\x09\0\xe0\x7f\x10\0OW\0\0\x02\0\0\0\x09\x09";
    let close = b"\xfe\xff\x0d\xe0\0\0\0\0\xfe\xff\xdd\xe0\0\0\0\0".repeat(100_000);
    let file = dicom(EXPLICIT, 1, &[&open, &icon[..], &close, PIXEL].concat());
    let decoded = decode(Kind::Volume, &inspect(Kind::Volume, file.into()).unwrap());
    assert_eq!(decoded.unwrap(), Tensor::from_vec([1, 1], vec![0x0201u16]).unwrap());
}

#[test]
fn what_cannot_be_decoded_is_refused_with_its_cause() {
    let items = b"\xe0\x7f\x10\0OB\0\0\xff\xff\xff\xff\xfe\xff\xdd\xe0\0\0\0\0";
    let mut nifti = vec![0; 352];
    nifti[..4].copy_from_slice(&348u32.to_le_bytes());
    nifti[40..48].copy_from_slice(&[3, 0, 0, 0x70, 0, 0x70, 0, 0x70]);
    nifti[70] = 2;
    nifti[344..347].copy_from_slice(b"n+1");
    for (file, kind, cause) in [
        (dicom("1.2.840.10008.1.2.4.201", 1, items), ErrorKind::Unsupported, "JPEG 2000"),
        (dicom("1.2.840.10008.1.2.4.90", 1, items), ErrorKind::InvalidInput, "frames do not make"),
        (dicom(EXPLICIT, 1, b""), ErrorKind::InvalidInput, "no pixels"),
        (dicom(EXPLICIT, 2, PIXEL), ErrorKind::InvalidInput, "needs 8 bytes"),
        (dicom(EXPLICIT, 60_000, PIXEL), ErrorKind::InvalidInput, "CENOTE_MAX_DECODED_BYTES"),
        (nifti, ErrorKind::InvalidInput, "CENOTE_MAX_DECODED_BYTES"),
        (b"some text".to_vec(), ErrorKind::InvalidInput, "not a DICOM or NIfTI"),
    ] {
        let error = inspect(Kind::Volume, file.into()).unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(cause), "{error:?}");
    }
}
