//! Checks that a loader's columns can be mixed, and finds those that become soft labels.

use cenote_format::{Column, Context, DType, Error, Kind, Result, Setting};

use super::{Mix, SoftLabels};
use crate::{
    Collate, Decode,
    rows::{RowRequest, output::Output},
};

/// A batch of soft labels for more would take gigabytes.
const MAX_CLASSES: usize = 1 << 24;

pub(in crate::rows) fn prepare(outputs: &mut [Output], request: &RowRequest) -> Result<()> {
    let RowRequest { mixes, label_smoothing, classes, .. } = request;
    let has_pairs = mixes.iter().any(|mix| mix.mosaic_size().is_none());
    if !has_pairs && (*label_smoothing != 0.0 || !classes.is_empty()) {
        let name = if classes.is_empty() { "label_smoothing" } else { "num_classes" };
        let error = Error::invalid("").and_setting(Setting::new(name));
        return Err(
            error.and_text(" is for the soft labels of mixup and cutmix, and there are none; otherwise leave that to the loss")
        );
    } else if mixes.is_empty() {
        return Ok(());
    }
    let Some(first) = outputs.iter().find(|output| output.is_signal()) else {
        return Err(Error::invalid(
            "rows are mixed by their images, video or audio, and none are decoded",
        ));
    };
    mixes.iter().try_for_each(Mix::check).in_column(first.name())?;
    if has_pairs {
        soften(outputs, request)?;
    }
    for (place, output) in outputs.iter().enumerate() {
        let is_second = outputs[..place].iter().any(Output::is_signal);
        if let Some(fault) = mixes.iter().find_map(|mix| misfit(mix, output, is_second)) {
            return Err(
                Error::invalid(format!("{fault}; leave the column out")).in_column(output.name())
            );
        }
    }
    Ok(())
}

fn is_class_of_row(output: &Output) -> bool {
    output.kind() == Kind::Label && output.objects.is_none()
}

fn misfit(mix: &Mix, output: &Output, follows_signal: bool) -> Option<&'static str> {
    let (kind, is_mosaic) = (output.kind(), mix.mosaic_size().is_some());
    let is_annotation = output.image.is_some() || output.objects.is_some() || kind == Kind::Mask;
    let is_sequence = output.config.column.nesting() > 0 && kind != Kind::Polygons;
    Some(match kind {
        _ if is_sequence && (output.has_pixels() || output.image.is_some()) => {
            "a sequence cannot be mixed"
        }
        Kind::Mask if mix.may_blend() => "mixup cannot blend the classes of a mask",
        Kind::Mask if output.config.decode == Decode::Skip => "a mask is mixed only once decoded",
        Kind::Mask if !is_mosaic => return None,
        Kind::Audio if mix.may_cut() && output.is_signal() => "cutmix cuts no audio",
        _ if mix.may_cut() && is_annotation => {
            "cutmix would hide objects, as mixup and mosaic do not"
        }
        _ if !is_mosaic => return None,
        _ if output.is_signal() && (follows_signal || output.config.decode != Decode::Rgb) => {
            "a mosaic is made of one column of RGB images"
        }
        Kind::Mask | Kind::InstanceMasks if output.image.is_none() => {
            "a mosaic takes only masks that follow its image"
        }
        _ if is_class_of_row(output) || output.soft.is_some() => {
            "a mosaic of four images has no class as a whole"
        }
        _ => return None,
    })
}

/// Soft labels are made of the columns whose classes the caller counted, or else of all labels.
fn soften(outputs: &mut [Output], request: &RowRequest) -> Result<()> {
    let smoothing = request.label_smoothing;
    let counting = |name: &str| Setting::new("num_classes").set_to(format!("{name}=10"));
    for (name, _) in &request.classes {
        let has_numbers = |output: &&Output| matches!(output.kind(), Kind::Label | Kind::Tensor);
        let found = outputs.iter().filter(has_numbers).find(|output| output.name() == name);
        if found.is_none_or(|output| output.objects.is_some()) {
            return Err(
                Error::invalid("it is not loaded, or has no class for the row").in_column(name)
            );
        }
    }
    for output in outputs.iter_mut() {
        let given = request.classes.iter().find(|(name, _)| name == output.name());
        let named = is_class_of_row(output).then(|| output.config.column.classes().len());
        let Some(classes) = given.map(|(_, classes)| *classes).or(named) else { continue };
        if !(1..=MAX_CLASSES).contains(&classes) {
            let fault = format!(
                "soft labels need 1 to {MAX_CLASSES} classes, not {classes}; give such as "
            );
            let error = Error::invalid(fault).and_setting(counting(output.name()));
            return Err(error.in_column(output.name()));
        } else if !(0.0..=1.0).contains(&smoothing) {
            let error = Error::invalid("").and_setting(Setting::new("label_smoothing"));
            return Err(error
                .and_text(format!(" is from 0 to 1, not {smoothing}"))
                .in_column(output.name()));
        }
        output.soft = Some(SoftLabels { classes, smoothing });
        output.config.column =
            Column::tensor(output.name(), DType::F32).with_shape([Some(classes)]);
        output.config.finish.clear();
        if !output.has_chosen_collation {
            output.config.collation = Collate::Stack.into();
        }
    }
    let is_target =
        |it: &Output| it.soft.is_some() || it.objects.is_some() || it.kind() == Kind::Mask;
    match outputs.iter().find(|output| output.kind() == Kind::Tensor) {
        Some(numbers) if !outputs.iter().any(is_target) => {
            let error = Error::invalid(
                "no column of labels is loaded, so this one may be the target, and would not be \
                 mixed; leave it out, or count its classes, as in ",
            );
            Err(error.and_setting(counting(numbers.name())).in_column(numbers.name()))
        }
        _ => Ok(()),
    }
}
