//! What `label` is where both the folders and a table give one.

use std::collections::BTreeSet;

use cenote_format::{Error, Result, Setting};

use super::{
    groups::Files,
    join::Join,
    levels::{LABEL, Levels},
};
use crate::paths;

/// Makes one column of the two if they agree. Otherwise the table's must be meant to replace the
/// folders': it has every sample, and is Hugging Face's or has other values altogether.
pub(super) fn settle(join: &mut Join, levels: &mut Levels, files: &Files) -> Result<()> {
    if levels.classes.is_empty() || !join.has_column(LABEL) {
        return Ok(());
    }
    let (mut has_agreed, mut has_class) = (false, false);
    let (mut clash, mut outside) = (None, None);
    let mut more_classes = BTreeSet::new();
    for given in join.texts(LABEL) {
        let (sample, table, label) = given?;
        let is_class = levels.classes.contains(&label);
        has_class |= is_class;
        match levels.value(LABEL, sample) {
            Some(class) if class.eq_ignore_ascii_case(&label) => has_agreed = true,
            Some(_) => _ = clash.get_or_insert((sample, table, label)),
            None if is_class => {}
            None => {
                more_classes.insert(label.clone());
                outside.get_or_insert((sample, table, label));
            }
        }
    }
    let Some((sample, table, label)) = clash.or(outside.filter(|_| !has_agreed)) else {
        if has_agreed || has_class {
            levels.classes.append(&mut more_classes);
            join.leave_to_folders(LABEL);
        }
        return Ok(());
    };
    let is_hugging_face = paths::file_name(table).starts_with("metadata.");
    let is_covered = |path: &str| join.count(path) > 0 || levels.value(LABEL, path).is_none();
    if (is_hugging_face || !has_class) && files.samples().all(|file| is_covered(&file.path)) {
        return Ok(());
    }
    let cause = format!(
        "{table} gives {sample} the label {label:?}, but the folders give other classes; keep both \
         by naming the folders' column with "
    );
    Err(Error::invalid(cause)
        .and_setting(Setting::new("folders").set_to(levels.renaming_label("folder")))
        .and_text(", or leave the table out with ")
        .and_setting(Setting::new("exclude").set_to(table)))
}
