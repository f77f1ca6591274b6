//! Palette images in tables and shards.

use cenote_format::Kind;
use serde_json::json;

use crate::scratch::*;

const SCRIPT: &str = r#"
import json, os, sys, tarfile, datasets as hf, numpy as np, PIL.Image
os.chdir(sys.argv[1])
mask = PIL.Image.fromarray(np.array([[0, 1, 2], [2, 1, 7]], "u1")).convert("P")
mask.putpalette([255 - level for level in range(256) for _ in range(2)] + [9] * 256)
mask.save("1.png")
PIL.Image.new("RGB", (3, 2)).save("1.jpg")
for name, text in {"named": "image,mask\n1.jpg,1.png", "beside": "a,b\n1.jpg,1.png", "alone": "icon\n1.png"}.items():
    open(f"{name}.csv", "w").write(text)
for name, member in {"named": "1.seg.png", "beside": "1.png"}.items():
    with tarfile.open(f"{name}.tar", "w") as shard:
        shard.add("1.jpg")
        shard.add("1.png", member)
features = hf.Features({"image": hf.Image(), "annotation": hf.Image()})
hf.Dataset.from_dict({"image": [PIL.Image.new("RGB", (9, 9))], "annotation": [mask]}, features).to_parquet("a.parquet")
print(json.dumps(np.array(PIL.Image.open("1.png")).ravel().tolist()))
"#;

#[test]
#[ignore = "needs CENOTE_TEST_PYTHON"]
fn a_mask_keeps_the_indexes_of_its_palette() {
    let scratch = Scratch::new();
    let indexes = python(SCRIPT, &[&scratch.path("")]);
    for (source, column) in [
        ("named.csv", "mask"),
        ("beside.csv", "b"),
        ("named.tar", "seg.png"),
        ("beside.tar", "png"),
        ("a.parquet", "annotation"),
    ] {
        let (dataset, _) = imported(&scratch.path(source), options());
        let cell = &values(&dataset, column)[0];
        let mask = cenote_media::decode(Kind::Mask, cell.as_media().unwrap()).unwrap();
        assert_eq!(
            (mask.shape(), json!(mask.data()[..])),
            (&[2, 3][..], indexes.clone()),
            "{source}"
        );
        let (colours, _) = imported(&scratch.path(source), options().column_type(column, "image"));
        assert_eq!(values(&colours, column)[0].form().unwrap().shape[..], [2, 3, 3]);
    }
    assert_warns(&imported(&scratch.path("beside.csv"), options()).1.warnings, "--type b=image");
    assert_eq!(
        json(&imported(&scratch.path("alone.csv"), options()).0, "icon"),
        json!(["png 2×3×3"])
    );
}
