//! The caller's own code as a transform and as a collate.

use cenote_format::{Column, Error, Tensor, Value};
use cenote_loader::{Collate, Loader, OnError, Transform};

use crate::sources::{batches, column, failure, first, noise, numbers, photos, steps};

#[test]
fn a_closure_turns_text_into_tokens_that_are_padded() {
    let lengths = Transform::map(|text, _| {
        let words = text.as_str().unwrap_or_default().split_whitespace();
        Ok(words.map(|word| word.len() as i64).collect::<Vec<_>>().into())
    });
    let texts = column(Column::text("x"), ["a cat sat".into(), Value::Null, "go".into()]);
    let tokens = texts.transform("x", [lengths]);
    assert_eq!(first(tokens.clone()).list("x").unwrap()[2], vec![2i64].into());
    let batch = first(tokens.clone().collate("x", Collate::Pad(-1.0)));
    assert_eq!(
        batch.array("x").unwrap().to_vec::<i64>().unwrap(),
        [1, 3, 3, -1, -1, -1, 2, -1, -1]
    );
    assert_eq!(batch.lengths("x").unwrap(), [3, 0, 1]);
    let message = failure(tokens.collate("x", Collate::Stack));
    assert!(message.starts_with("row 1: column \"x\": int64 0 cannot be stacked"), "{message}");
}

#[test]
fn a_closure_runs_between_other_transforms_and_its_result_is_stacked() {
    let red = Transform::map(|image, _| {
        Ok(image.as_tensor().unwrap().slice(&[0..2, 0..2, 0..1])?.into())
    });
    let chain = [steps("center-crop:2"), vec![red], steps("dtype:int16,channels-first")].concat();
    let batch = first(Loader::builder(photos(3)).transform("image", chain));
    assert_eq!(batch.array("image").unwrap().shape(), [3, 1, 2, 2]);
    let expected = (0..3).map(|row| noise(&[12, 16, 3], row).slice(&[5..7, 7..9, 0..1]).unwrap());
    let expected = expected.flat_map(|red| red.data().to_vec()).map(f64::from);
    assert!(numbers(&batch, "image").into_iter().eq(expected));
}

#[test]
fn a_closures_seed_belongs_to_the_row_and_the_epoch() {
    let seed = Transform::map(|_, info| Ok(vec![info.id.0, info.seed].into()));
    let builder =
        Loader::builder(photos(6)).transform("image", [seed.clone()]).transform("label", [seed]);
    let seeds = |batch_size, epoch, name| {
        let batches = batches(&builder.clone().batch_size(batch_size).build().unwrap(), epoch);
        Vec::from_iter(
            batches.iter().flat_map(|own| own.array(name).unwrap().to_vec::<u64>().unwrap()),
        )
    };
    let usual = seeds(6, 0, "image");
    assert!(usual.iter().copied().step_by(2).eq(0..6) && usual[1] != usual[3]);
    assert_eq!(seeds(4, 0, "label"), usual);
    assert_ne!(seeds(6, 1, "image"), usual);
}

#[test]
fn a_collate_gets_the_whole_column() {
    let joined = |texts: Vec<Value>| {
        Ok(Tensor::vector(
            Vec::from_iter(texts.iter().flat_map(Value::as_str)).join("|").into_bytes(),
        ))
    };
    let texts = column(Column::text("x"), ["a".into(), "bc".into()]);
    assert_eq!(first(texts.clone().collate_with("x", joined)).array("x").unwrap().data(), b"a|bc");
    let message = failure(texts.collate_with("x", |_| panic!("no way")));
    assert_eq!(message, "column \"x\": a loader thread panicked: no way");
}

#[test]
fn a_panic_or_an_error_in_a_transform_reaches_the_caller_at_its_step() {
    type Fault = fn() -> Error;
    let faults: [(Fault, &str); 2] =
        [(|| panic!("a bug"), "a loader thread panicked: a bug"), (|| Error::invalid("no"), "no")];
    for (fault, expected) in faults {
        let map = Transform::map(
            move |image, info| if info.id.0 == 7 { Err(fault()) } else { Ok(image) },
        );
        let builder = Loader::builder(photos(20)).batch_size(3).transform("image", [map]);
        let mut epoch = builder.on_error(OnError::Skip).build().unwrap().epoch(0);
        let results: Vec<_> = epoch.by_ref().collect();
        let [Ok(_), Ok(_), Err(error)] = &results[..] else { panic!("{results:?}") };
        assert_eq!(error.to_string(), format!("row 7: column \"image\": {expected}"));
        assert_eq!(epoch.state().unwrap().step(), 2);
    }
}
