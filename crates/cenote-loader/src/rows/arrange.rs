//! Works out a batch's columns from those that are read: their views, images and objects.

use cenote_dataset::{RowSource, engine::Framing};
use cenote_format::{BoxUnit, Column, Context, Error, Kind, Result, Setting};

use super::{RowRequest, objects, output::Output};
use crate::{
    Decode, Transform,
    column::{ColumnConfig, Request},
    follow,
    transform::{Operation, timing::Time},
};

/// A view's draws are apart from those of its column, whose stream is a small number.
const VIEW_STREAMS: u64 = 1 << 32;

/// What the caller asked for, column by column.
pub(crate) struct Wishes<'a> {
    pub(crate) source: &'a dyn RowSource,
    pub(crate) requests: &'a [(String, Request)],
    pub(crate) rows: &'a RowRequest,
    pub(crate) strict: bool,
}

impl Wishes<'_> {
    fn request(&self, name: &str) -> Request {
        let found = self.requests.iter().find(|(column, _)| column == name);
        found.map(|(_, request)| request.clone()).unwrap_or_default()
    }

    fn views_of(&self, column: &ColumnConfig) -> Vec<(&str, &[Transform])> {
        let views = self.rows.views.iter().filter(|view| *view.column == *column.name);
        views.map(|view| (&*view.name, &view.steps[..])).collect()
    }

    /// It takes from `columns` the steps that are left to their views.
    pub(super) fn outputs(&self, columns: &mut [ColumnConfig]) -> Result<Vec<Output>> {
        if let Some(view) =
            self.rows.views.iter().find(|view| columns.iter().all(|it| *it.name != *view.column))
        {
            self.source.schema().column(&view.column)?;
            return Err(Error::invalid("it has views, but is not among the columns")
                .in_column(&view.column));
        }
        let (images, listers) = self.leaders(columns)?;
        // For each column, the one whose views it has too.
        let of_image = |place: usize| {
            let mut near = [place].into_iter().chain(images[place].first().copied());
            near.find(|&at| !self.views_of(&columns[at]).is_empty())
        };
        let changes_objects = self.rows.dropping.is_some() || !self.rows.mixes.is_empty();
        let viewed = |place: usize| {
            of_image(place).or_else(|| of_image(listers[place].filter(|_| changes_objects)?))
        };
        let viewed: Vec<Option<usize>> = (0..columns.len()).map(viewed).collect();

        let mut outputs = Vec::with_capacity(columns.len());
        for (place, column) in columns.iter().enumerate() {
            let Some(leader) = viewed[place] else {
                let has_chosen = self.request(&column.name).collation.is_some();
                outputs.push(Output::new(column.clone(), place, has_chosen));
                continue;
            };
            let follows = images[place].first() == Some(&leader);
            for number in 0..self.views_of(&columns[leader]).len() {
                let view = self.view(columns, [place, leader], number, follows);
                outputs.push(view.in_column(&column.name)?);
            }
        }
        for place in 0..outputs.len() {
            let Output { source, view, .. } = outputs[place];
            let output_of = |column: usize| {
                let is_it =
                    |it: &Output| it.source == column && it.view.is_none_or(|it| Some(it) == view);
                outputs.iter().position(is_it)
            };
            let images: Vec<usize> = images[source].iter().copied().filter_map(output_of).collect();
            let objects = listers[source].and_then(output_of);
            let name = outputs[place].name();
            if view.is_some() && outputs.iter().filter(|other| other.name() == name).count() > 1 {
                return Err(Error::invalid(
                    "a view has this name, and so has another view or a column",
                )
                .in_column(name));
            }
            let output = &mut outputs[place];
            (output.image, output.objects) = (images.first().copied(), objects);
            output.other_images = images.into_iter().skip(1).collect();
        }
        for (place, column) in columns.iter_mut().enumerate() {
            if viewed[place].is_some_and(|leader| leader != place) {
                column.finish.clear();
            }
        }
        Ok(outputs)
    }

    /// For each column, the images that it may follow, and the column that lists its objects.
    #[allow(clippy::type_complexity)]
    fn leaders(&self, columns: &[ColumnConfig]) -> Result<(Vec<Vec<usize>>, Vec<Option<usize>>)> {
        let described: Vec<&Column> = columns.iter().map(|config| &config.column).collect();
        let (mut all_images, mut listers) = (Vec::new(), Vec::new());
        for column in columns {
            let request = self.request(&column.name);
            let named = request.follow.as_ref().map(Option::as_deref);
            let is_of_boxes = objects::named_boxes(&described, named).is_some();
            let has_own_steps = !self.views_of(column).is_empty()
                || request.transforms.iter().any(Transform::moves);
            if has_own_steps && named.is_none() && follow::is_annotation(column) {
                self.check_aligned(columns, column).in_column(&column.name)?;
            }
            let images = match named.filter(|_| !is_of_boxes) {
                _ if has_own_steps || !follow::is_annotation(column) => Vec::new(),
                Some(name) => {
                    Vec::from_iter(described.iter().position(|it| Some(it.name()) == name))
                }
                None => follow::candidates(columns, column),
            };
            self.check_images(columns, column, &images).in_column(&column.name)?;
            all_images.push(images);
            let lister = (self.rows.is_of_rows() || is_of_boxes)
                .then(|| objects::lister(&described, &column.column, named));
            listers.push(lister.transpose().in_column(&column.name)?.flatten());
        }
        Ok((all_images, listers))
    }

    /// Refuses a mask with geometry of its own that shows another part than its image does.
    fn check_aligned(&self, columns: &[ColumnConfig], mask: &ColumnConfig) -> Result<()> {
        let framing = |column: &ColumnConfig| {
            let steps = self.request(&column.name).transforms;
            let views = self.views_of(column).into_iter().flat_map(|(_, steps)| steps);
            steps.iter().chain(views).filter_map(Transform::reframing).collect::<Vec<_>>()
        };
        let images: Vec<_> =
            follow::candidates(columns, mask).iter().map(|&at| &columns[at]).collect();
        if images.is_empty() || images.iter().any(|image| framing(image) == framing(mask)) {
            return Ok(());
        }
        let fault = format!(
            "it has other crops, flips or warps than column {:?}, so the two would not be aligned; \
             give it the same ones in any size, or none so that it follows, or let it follow no \
             image with ",
            images[0].name
        );
        Err(Error::invalid(fault)
            .and_setting(Setting::new("follow").set_to(format!("{}=", mask.name))))
    }

    fn check_images(
        &self,
        columns: &[ColumnConfig],
        column: &ColumnConfig,
        images: &[usize],
    ) -> Result<()> {
        let Some(&first) = images.first() else { return Ok(()) };
        let (name, image) = (&column.name, &columns[first].name);
        if images.len() > 1 && images.iter().any(|&at| !self.views_of(&columns[at]).is_empty()) {
            let other = &columns[images[1]].name;
            let fault = format!(
                "it could belong to column {image:?} or to column {other:?}; say which, as in "
            );
            return Err(Error::invalid(fault)
                .and_setting(Setting::new("follow").set_to(format!("{name}={image}"))));
        }
        let framing = |column: &ColumnConfig| self.source.derivation(&column.name).framing;
        let has_fractions =
            matches!(column.column.kind(), Kind::Boxes { unit: BoxUnit::Fractions, .. });
        let holds_up_to = if has_fractions { Framing::Resized } else { Framing::Stored };
        if framing(column) == Framing::Stored
            && images.iter().all(|&at| framing(&columns[at]) > holds_up_to)
        {
            let fault = format!(
                "the query resizes or slices column {image:?}, and leaves this one as it is stored; \
                 resize or crop with the loader's transforms, which it follows, or change it in the \
                 query too, or let it follow no image with "
            );
            return Err(Error::invalid(fault)
                .and_setting(Setting::new("follow").set_to(format!("{name}="))));
        }
        Ok(())
    }

    /// One view of a column, which is the `leader` that has the views or goes with that.
    fn view(
        &self,
        columns: &[ColumnConfig],
        [place, leader]: [usize; 2],
        number: usize,
        follows: bool,
    ) -> Result<Output> {
        let (name, steps) = self.views_of(&columns[leader])[number];
        let config = |read: &ColumnConfig, mut request: Request| {
            let column = read.column.clone().with_name(format!("{}/{name}", read.name));
            let of_clips = read.timing.fixes_length().then(|| read.collation.clone());
            request.collation =
                self.request(column.name()).collation.or(request.collation).or(of_clips);
            request.stream = read.stream + VIEW_STREAMS * (number as u64 + 1);
            let decoding = read.chain.decoding;
            ColumnConfig::new(&column, &request, self.strict, decoding)
                .within(|| format!("view {name:?}"))
        };
        let (read, request) = (&columns[place], self.request(&columns[place].name));
        let has_chosen = request.collation.is_some()
            || self.request(&format!("{}/{name}", read.name)).collation.is_some();
        let of_leader = self.view_request(&columns[leader], steps)?;
        let mut pair = vec![config(&columns[leader], of_leader)?];
        if place != leader {
            pair.push(config(read, request)?);
        }
        if follows {
            let image = pair[0].name.clone();
            follow::attach(&mut pair, 1, Some(Some(&image)))?;
        }
        let output = Output::new(pair.swap_remove(usize::from(place != leader)), place, has_chosen);
        Ok(Output { view: Some(number), stored_name: read.name.clone(), ..output })
    }

    /// A view starts from what its column's own steps give.
    fn view_request(&self, read: &ColumnConfig, steps: &[Transform]) -> Result<Request> {
        let request = self.request(&read.name);
        let needs_file = |step: &&Transform| {
            matches!(step.operation, Operation::Time(Time::Clip { .. } | Time::Resample(_)))
        };
        if let Some(step) = steps.iter().find(needs_file) {
            return Err(Error::invalid(format!(
                "its views share one read, so put {step} before them; for other clips, select the \
                 column twice in a query"
            )));
        } else if read.finish.iter().any(|step| step.as_finish().is_some() && !step.is_closure()) {
            return Err(Error::invalid(
                "its views start from its own values; convert them in each view",
            ));
        }
        let is_video = read.column.kind() == Kind::Video;
        let decode = request.decode.or(is_video.then_some(Decode::Native));
        Ok(Request { transforms: steps.to_vec(), decode, pixel_range: None, ..request })
    }
}
