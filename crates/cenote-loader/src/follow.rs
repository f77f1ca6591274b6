//! Decides which image each column of boxes, masks or points moves with.

use cenote_format::{Error, Kind, Result};

use crate::{
    Decode,
    column::{ColumnConfig, Motion},
    transform::{chain::Chain, sequence::Late},
};

/// Gives one column the chain of its image, if that has one. `named` is the caller's choice.
pub(crate) fn attach(
    columns: &mut [ColumnConfig],
    place: usize,
    named: Option<Option<&str>>,
) -> Result<()> {
    let follower = &columns[place];
    let mut motion = Motion::of(&follower.column);
    let can_follow = is_annotation(follower) && !moves(follower);
    let leader = match named {
        Some(Some(_)) if !can_follow => {
            return Err(Error::invalid(
                "only boxes, masks, polygons, keypoints and 2-D points follow an image, and only \
                 with no crop, flip or resize of their own",
            ));
        }
        Some(Some(name)) => {
            let found = columns.iter().position(|other| *other.name == *name && is_image(other));
            Some(found.ok_or_else(|| {
                Error::invalid(format!("it follows {name:?}, which is not an image that is loaded"))
            })?)
        }
        None if can_follow => guess(columns, follower)?,
        _ => None,
    };
    let Some(leader) = leader.filter(|&leader| moves(&columns[leader])) else {
        return Ok(());
    };

    let image = &columns[leader];
    let is_sequence =
        follower.column.nesting() > usize::from(follower.column.kind() == Kind::Polygons);
    let fault = match follower.decode {
        Decode::Skip => Some("it is not decoded"),
        _ if moves_late(image) => Some("that is moved after a function"),
        _ if image.column.nesting() > 0 => Some("that is a sequence"),
        _ if image.timing.clips() && is_sequence => Some("a clip would not cut this sequence too"),
        _ => None,
    };
    if let Some(fault) = fault {
        return Err(Error::unsupported(format!(
            "it cannot move with column {:?}, since {fault}; leave it out, or let it follow no image",
            image.name
        )));
    }
    if let (Motion::Coordinates(coordinates), true) = (&mut motion, image.chain.flips()) {
        coordinates.swap_sides(&follower.column)?;
    }
    let (chain, stream) = (image.chain.clone(), image.stream);
    let follower = &mut columns[place];
    (follower.chain, follower.motion, follower.leader) = (chain, motion, Some(leader));
    follower.stream = stream;
    follower.check_pixels()
}

fn moves(column: &ColumnConfig) -> bool {
    column.chain.moves() || moves_late(column)
}

fn moves_late(column: &ColumnConfig) -> bool {
    column.finish.iter().filter_map(Late::as_chain).any(Chain::moves)
}

fn is_image(column: &ColumnConfig) -> bool {
    matches!(column.column.kind(), Kind::Image | Kind::Video)
}

pub(crate) fn is_annotation(column: &ColumnConfig) -> bool {
    !matches!(Motion::of(&column.column), Motion::None) && !is_image(column)
}

/// The images in the column's group, or else all images.
pub(crate) fn candidates(columns: &[ColumnConfig], follower: &ColumnConfig) -> Vec<usize> {
    let group = |place: usize| columns[place].name.rsplit_once('/').map(|(group, _)| group);
    let its_group = follower.name.rsplit_once('/').map(|(group, _)| group);
    let mut images: Vec<usize> = (0..columns.len()).filter(|&at| is_image(&columns[at])).collect();
    if images.iter().any(|&at| group(at) == its_group) {
        images.retain(|&at| group(at) == its_group);
    }
    images
}

/// The one candidate. There may be several if none of them moves.
fn guess(columns: &[ColumnConfig], follower: &ColumnConfig) -> Result<Option<usize>> {
    let images = candidates(columns, follower);
    match images[..] {
        [first, second, ..] if images.iter().any(|&at| moves(&columns[at])) => {
            Err(Error::invalid(format!(
                "it could belong to column {:?} or to column {:?}; set the image that it is to \
                 follow, or leave it out",
                columns[first].name, columns[second].name
            )))
        }
        _ => Ok(images.first().copied()),
    }
}
