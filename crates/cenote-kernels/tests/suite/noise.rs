use cenote_kernels::{Noise, cpu};

const COUNT: u32 = 100_000;

fn mean(term: impl Fn(u32) -> f32) -> f64 {
    (0..COUNT).map(|at| f64::from(term(at))).sum::<f64>() / f64::from(COUNT)
}

#[test]
fn noise_is_nearly_normal_and_unrelated_between_places_and_keys() {
    for key in [0, 1, 0x1234_5678_9abc_def0] {
        let noise = Noise::imagenet(key);
        assert!(mean(|at| noise.normal(at)).abs() < 0.015);
        assert!((mean(|at| noise.normal(at).powi(2)) - 1.0).abs() < 0.02);
        for (bound, share) in [(-2.0, 0.0228), (-1.0, 0.1587), (0.5, 0.6915), (1.5, 0.9332)] {
            assert!((mean(|at| f32::from(noise.normal(at) < bound)) - share).abs() < 0.015);
        }
        for (other, lag) in [(key, 1), (key, 3), (key, 672), (key + 1, 0), (key ^ 1 << 32, 0)] {
            let other = Noise::imagenet(other);
            assert!(mean(|at| noise.normal(at) * other.normal(at + lag)).abs() < 0.015);
        }
    }
}

#[test]
fn any_run_of_noise_can_be_made_alone() {
    let noise = Noise { key: 7, mean: [50.0, 128.0, 200.0], std: [10.0, 30.0, 0.0] };
    for (first, count) in [(0, 0), (0, 700), (333, 5), (u32::MAX, 40)] {
        let mut run = vec![0; 3 * count];
        cpu::noise(&noise, first, &mut run);
        let pixels = (0..count as u32).flat_map(|at| noise.pixel(first.wrapping_add(at)));
        assert_eq!(run, pixels.collect::<Vec<_>>());
    }
    for channel in 0..3 {
        let offset = |at| f32::from(noise.pixel(at)[channel]) - noise.mean[channel];
        assert!(mean(offset).abs() < 0.4);
        assert!((mean(|at| offset(at).powi(2)).sqrt() - f64::from(noise.std[channel])).abs() < 0.4);
    }
}
