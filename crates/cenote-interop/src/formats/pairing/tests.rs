use super::*;

fn entries(paths: &str) -> impl Iterator<Item = Entry> {
    paths.split(' ').map(|path| Entry { path: path.to_owned(), size: 0 })
}

/// Each sample's companion, or `-`.
fn paired(samples: &str, companions: &str) -> Result<String> {
    let pairs = Pairs::new(entries(samples), entries(companions), |_| true)?;
    let companion = |sample| pairs.of(sample).map_or("-", |file| &file.path);
    Ok(samples.split(' ').map(companion).collect::<Vec<_>>().join(" "))
}

#[test]
fn companions_are_found_wherever_tools_put_them() {
    for (samples, companions) in [
        ("a.jpg b.c.jpg", "a.xml b.c.xml"),
        ("a.jpg a.png", "a.jpg.xml a.png.xml"),
        ("a.jpg img_7.jpg image8.jpg", "a_mask.png mask_7.png mask8.png"),
        ("1.jpg IMG_1.jpg", "1.txt IMG_1.txt"),
        ("imagesTr/a.nii.gz", "labelsTr/a.nii"),
        ("images/train/1.jpg images/val/1.jpg", "train/labels/1.txt valid/labels/1.txt"),
        ("train_images/1.jpg test_images/1.jpg", "train_masks/1.png test_masks/1.png"),
        ("x/rgb/1.jpg y/rgb/1.jpg", "x/other/1.png y/other/1.png"),
        ("x/image.png y/image.png", "x/mask.png y/mask.png"),
        ("images/1.jpg images/2.jpg", "images/1.xml labels/2.xml"),
        ("1.jpg cat/1.jpg", "1.txt cat/1.txt"),
    ] {
        assert_eq!(paired(samples, companions).unwrap(), companions);
    }
}

#[test]
fn a_namesake_in_another_split_or_class_is_no_companion() {
    assert_eq!(paired("train/1.jpg", "val/1.txt").unwrap(), "-");
    assert_eq!(paired("cat/2.jpg dog/1.jpg", "gt/cat/1.png").unwrap(), "- -");
    assert_eq!(paired("cat/1.jpg dog/1.jpg", "gt/cat/1.png").unwrap(), "gt/cat/1.png -");

    let is_cat = |path: &str| path.starts_with("cat");
    let pairs = Pairs::new(entries("cat/1.jpg dog/1.jpg"), entries("dog/1.txt x.txt"), is_cat);
    let pairs = pairs.unwrap();
    assert_eq!((pairs.len(), pairs.orphans), (0, entries("x.txt").collect()));
}

#[test]
fn two_that_fit_are_an_error_that_names_both() {
    for (samples, companions, words) in [
        ("a.jpg a.png", "a.txt", "a.jpg or to a.png"),
        ("train/1.jpg val/1.jpg", "1.txt", "train/1.jpg or to val/1.jpg"),
        ("images/1.jpg", "old/1.txt new/1.txt", "old/1.txt and new/1.txt"),
    ] {
        let error = paired(samples, companions).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn a_written_name_finds_the_only_file_that_fits() {
    let files = "cat/1.jpg dog/1.jpg dog/2.jpg images/x.png test/7.jpg train/7.jpg v1.2.jpg";
    let index = Index::new(entries(files));
    let find = |written, split| index.find("", written, split).map(|file| Some(&*file?.path));
    for (written, split, path) in [
        ("dog/1.jpg", None, Some("dog/1.jpg")),
        ("images/1/x.png", None, Some("images/x.png")),
        (r"C:\Users\me\cat\1.JPG", None, Some("cat/1.jpg")),
        ("2", None, Some("dog/2.jpg")),
        ("v1.2", None, Some("v1.2.jpg")),
        ("7", Some("training"), Some("train/7.jpg")),
        ("cat/2.jpg", None, None),
        ("x.jpg", None, None),
        ("x_mask.png", None, None),
    ] {
        assert_eq!(find(written, split).unwrap(), path, "{written}");
    }
    assert!(find("1", None).unwrap_err().to_string().contains("cat/1.jpg or dog/1.jpg"));
}

#[test]
fn a_look_up_weighs_few_files_however_many_share_a_stem() {
    const CASES: usize = 20_000;
    let path = |case, name| format!("{}/{}/{name}", case / 100, case % 100);
    let files = |name| (0..CASES).map(move |case| Entry { path: path(case, name), size: 0 });
    let weighed = std::cell::Cell::new(0);
    let counted = |_: &str| {
        weighed.set(weighed.get() + 1);
        String::new()
    };
    let masks = (files("masks/a.png"), |_: &str| String::new());
    let pairs = Pairs::by_stems((files("images/a.jpg"), counted), masks, |_| true).unwrap();
    for case in 0..CASES {
        assert_eq!(pairs.of(&path(case, "images/a.jpg")).unwrap().path, path(case, "masks/a.png"));
    }
    assert!(weighed.get() < 20 * CASES, "{}", weighed.get());
}
