//! A column's steps on pixels, which are drawn into a plan for each sample.

use cenote_format::{Error, Result};
use cenote_media::Decoding;
use cenote_order::engine::Random;

use super::{
    Operation, Size, Transform,
    draws::{Draws, happens, up_to},
    geometry::Move,
    plan::Plan,
};

/// Geometry, colours and erasing, in any order.
#[derive(Clone, Debug, Default)]
pub(crate) struct Chain {
    pub(super) steps: Vec<Transform>,
    pub(crate) decoding: Decoding,
}

impl Chain {
    pub(crate) fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    pub(crate) fn moves(&self) -> bool {
        self.steps.iter().any(Transform::moves)
    }

    pub(crate) fn flips(&self) -> bool {
        let is_flip = |step: &Operation| matches!(step, Operation::Move(Move::Flip { .. }));
        self.steps.iter().any(|step| step.has(is_flip))
    }

    /// The size of the result, as far as no draw affects it. Here 0 is a length that varies.
    pub(crate) fn known_size(&self, image: Size) -> Size {
        known_size(&self.steps, image)
    }

    /// Draws what becomes of an image of this size.
    pub(crate) fn draw(&self, image: Size, draws: &mut Draws) -> Result<Plan> {
        if image.contains(&0) {
            return Err(Error::invalid("the image has no pixels to transform"));
        }
        let mut plan = Plan::new(image);
        self.steps.iter().try_for_each(|step| step.draw(&mut plan, draws))?;
        Ok(plan)
    }
}

fn known_size(steps: &[Transform], image: Size) -> Size {
    let agreed = |a: Size, b: Size| [0, 1].map(|axis| if a[axis] == b[axis] { a[axis] } else { 0 });
    steps.iter().fold(image, |size, step| {
        let result = match &step.operation {
            Operation::Move(step) => step.known_size(size),
            Operation::Choice { branches, .. } => {
                branches.iter().map(|steps| known_size(steps, size)).reduce(agreed).unwrap_or(size)
            }
            _ => size,
        };
        if step.probability < 1.0 { agreed(result, size) } else { result }
    })
}

impl Transform {
    fn draw(&self, plan: &mut Plan, draws: &mut Draws) -> Result<()> {
        let random = if self.has(|step| matches!(step, Operation::Move(_))) {
            &mut draws.geometry
        } else if self.moves() {
            &mut draws.policy
        } else {
            &mut draws.colour
        };
        if !happens(random, self.probability) {
            return Ok(());
        }
        match &self.operation {
            Operation::Move(step) => step.draw(plan, self.sampling, random)?,
            Operation::Tint(step) => step.draw(plan, random),
            Operation::Policy(step) => step.draw(plan, self.sampling, random),
            Operation::Erase(step) => step.draw(plan, random),
            Operation::Choice { branches, weights } => {
                let steps = &branches[choose(branches.len(), weights, random)];
                steps.iter().try_for_each(|step| step.draw(plan, draws))?;
            }
            _ => {}
        }
        Ok(())
    }
}

fn choose(count: usize, weights: &[f64], random: &mut Random) -> usize {
    if count == 1 {
        return 0;
    } else if weights.is_empty() {
        return up_to(random, count - 1);
    }
    let mut rest = random.between(0.0, weights.iter().sum());
    let is_chosen = |weight: &f64| {
        rest -= weight;
        rest < 0.0
    };
    weights.iter().position(is_chosen).unwrap_or(count - 1)
}

#[cfg(test)]
mod tests {
    use cenote_media::{Recipe, Rect};

    use super::{super::plan::Stage, *};

    fn plan(transforms: &[Transform], size: Size, position: u64) -> Plan {
        let chain = Chain { steps: transforms.to_vec(), ..Chain::default() };
        chain.draw(size, &mut Draws::new([7, 0, position], 0)).unwrap()
    }

    fn recipe(transforms: &[Transform], size: Size, position: u64) -> Recipe {
        let plan = plan(transforms, size, position);
        let [Stage::Resample(frame)] = plan.stages() else { panic!("{plan:?}") };
        frame.recipe().unwrap()
    }

    #[test]
    fn steps_share_a_pass_where_that_changes_no_pixel() {
        let passes = [
            ("letterbox:64,flip:p=1,vertical-flip:p=1,pad:2:fill=114", 1),
            ("scale-jitter:64,random-crop:64:pad-if-needed", 1),
            ("resize:64,invert,center-crop:32,equalize,flip:p=1", 3),
            ("equalize,center-crop:32", 3),
            ("random-rotation:5/9,invert,center-crop:32", 3),
            ("random-affine:0:translate=0.1", 1),
            ("resize:64,random-resized-crop:32", 2),
            ("pad:1,pad:1:fill=9", 2),
        ];
        for (text, expected) in passes {
            let plan = plan(&Transform::parse_list(text).unwrap(), [375, 500], 0);
            assert_eq!(plan.stages().len(), expected, "{text}: {plan:?}");
        }
    }

    /// Users replay old runs by these.
    #[test]
    fn random_draws_never_change() {
        let chain = [Transform::random_resized_crop(224), Transform::flip()];
        let drawn = [0, 1, 2].map(|position| recipe(&chain, [375, 500], position));
        let drawn = drawn.map(|recipe| format!("{} {}", recipe.crop, recipe.flip));
        assert_eq!(
            drawn,
            ["[186:369, 275:467] true", "[84:324, 82:310] true", "[10:340, 17:362] true"]
        );
    }

    #[test]
    fn random_crops_are_distributed_as_torchvisions() {
        let chain = [Transform::random_resized_crop(224), Transform::flip()];
        let recipes: Vec<_> = (0..4000).map(|at| recipe(&chain, [375, 500], at)).collect();
        for Recipe { crop, .. } in &recipes {
            assert!(crop.top + crop.height <= 375 && crop.left + crop.width <= 500);
            assert!((0.74..1.35).contains(&(crop.width as f64 / crop.height as f64)));
            assert!(crop.height * crop.width > 375 * 500 * 79 / 1000);
        }
        // The means of 40,000 draws by torchvision 0.28. Ours have standard errors under 1.4.
        let mean = |side: fn(&Rect) -> usize| {
            recipes.iter().map(|recipe| side(&recipe.crop)).sum::<usize>() as f64 / 4000.0
        };
        let means = [mean(|c| c.top), mean(|c| c.left), mean(|c| c.height), mean(|c| c.width)];
        let expected = [52.3, 108.7, 270.3, 282.3];
        assert!(means.iter().zip(expected).all(|(a, b)| (a - b).abs() < 4.0), "{means:?}");
        let flips = recipes.iter().filter(|recipe| recipe.flip).count();
        assert!((1900..2100).contains(&flips), "{flips}");
    }

    #[test]
    fn a_panorama_falls_back_to_its_middle() {
        let crop = recipe(&[Transform::random_resized_crop(8)], [30, 3000], 0).crop;
        assert_eq!(crop, Rect { top: 0, left: 1480, height: 30, width: 40 });
    }

    #[test]
    fn the_usual_evaluation_chain_is_one_windowed_resize() {
        let recipe = recipe(&[Transform::resize(256), Transform::center_crop(224)], [375, 500], 0);
        assert_eq!((recipe.crop, recipe.height, recipe.width), (Rect::whole(375, 500), 256, 341));
        assert_eq!(recipe.window, Some(Rect { top: 16, left: 58, height: 224, width: 224 }));
    }
}
