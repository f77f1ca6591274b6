//! Compares with the answers that `pillow.py` writes down.

use std::{env, fs, path::Path, process::Command};

use cenote_format::{DType, ErrorKind};

use super::*;

/// Runs one of the script's jobs, and fails with every case that differs.
fn compare(job: &str, least_cases: usize) {
    let folder = tempfile::tempdir().unwrap();
    let python = env::var("CENOTE_TEST_PYTHON").expect("CENOTE_TEST_PYTHON is not set");
    let mut script = Command::new(python);
    script.args(["-c", include_str!("pillow.py"), job]).current_dir(&folder);
    let output = script.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    let cases = String::from_utf8(output.stdout).unwrap();
    let fault = |case: &str| check(folder.path(), case).err().map(|why| format!("{case}: {why}"));
    let faults: Vec<_> = cases.lines().filter_map(fault).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(cases.lines().count() >= least_cases, "only {} cases", cases.lines().count());
}

fn check(folder: &Path, case: &str) -> Result<(), String> {
    let [name, action, answer, dtype, shape, tolerance] = case.split('\t').collect::<Vec<_>>()[..]
    else {
        return Err("a malformed case".into());
    };
    let numbers =
        |text: &str| text.split(' ').filter_map(|n| n.parse().ok()).collect::<Vec<usize>>();
    let kind = if action == "mask" { Kind::Mask } else { Kind::Image };
    let media = cenote_media::inspect(kind, fs::read(folder.join(name)).unwrap().into());
    let ours = match (media, &numbers(action)[..]) {
        (Err(error), _) if action == "unsupported" && error.kind() == ErrorKind::Unsupported => {
            return Ok(());
        }
        (_, _) if action == "unsupported" => return Err("not refused as unsupported".into()),
        (Err(_), _) if action.ends_with("refuse") => return Ok(()),
        (Ok(_), _) if action == "refuse" => return Err("not refused".into()),
        (Err(error), _) => Err(error),
        (Ok(media), &[top, left, height, width, to_height, to_width, filter, flips]) => {
            let recipe = Recipe::new(Rect { top, left, height, width }, to_height, to_width);
            let filter = [Filter::Nearest, Filter::Bilinear, Filter::Bicubic][filter];
            let (flip, flip_vertical) = (flips & 1 != 0, flips & 2 != 0);
            render(&mut Renderer::new(), media, &Recipe { filter, flip, flip_vertical, ..recipe })
        }
        (Ok(media), &[top, left, height, width]) => {
            cenote_media::decode_region(kind, &media, Rect { top, left, height, width })
        }
        (Ok(media), _) => cenote_media::decode(kind, &media),
    };
    if action == "error" {
        return ours.map_or(Ok(()), |_| Err("decoded".into()));
    }
    let ours = ours.map_err(|error| error.to_string())?;
    let data = fs::read(folder.join(answer)).unwrap();
    let theirs = Tensor::new(dtype.parse().unwrap(), numbers(shape), data).unwrap();
    if (ours.dtype(), ours.shape()) != (theirs.dtype(), theirs.shape()) {
        return Err(format!("{ours:?}"));
    }
    let pairs = ours.numbers().zip(theirs.numbers());
    let distance = match ours.dtype() {
        DType::U16 => pairs.map(|(a, b)| (a.as_f64() - b.as_f64()).abs()).fold(0.0, f64::max),
        _ => distance(&ours, &theirs).into(),
    };
    match distance {
        distance if distance > tolerance.parse().unwrap() => Err(format!("off by {distance}")),
        _ => Ok(()),
    }
}

fn decoder() -> &'static str {
    if HAS_TURBOJPEG { "exact" } else { "close" }
}

#[test]
#[ignore = "needs CENOTE_TEST_DATA, CENOTE_TEST_PYTHON and ffmpeg"]
fn real_files_decode_and_render_as_in_pillow() {
    compare(&format!("real {}", decoder()), 600);
}

#[test]
#[ignore = "needs CENOTE_TEST_PYTHON"]
fn every_variant_of_every_codec_decodes_as_in_pillow() {
    compare(&format!("variants {}", decoder()), 250);
}

/// Decoders differ in what they make of damage, so only the one that Pillow uses can agree with it.
#[cfg(feature = "turbojpeg")]
#[test]
#[ignore = "needs CENOTE_TEST_PYTHON"]
fn damaged_jpegs_fail_where_they_fail_in_pillow() {
    compare("damage exact", 600);
}
