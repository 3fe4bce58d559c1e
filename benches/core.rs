//! Single-threaded benchmarks of the core on generated data. Run them with `cargo bench`.

use criterion::{Criterion, criterion_group, criterion_main};
use hornbeam::data::{FeatureMatrix, RankedMatrix, SampleWeights, Target};
use hornbeam::dataset::Dataset;
use hornbeam::executor::Executor;
use hornbeam::forest::{fit_forest, predict_oob};
use hornbeam::model::CriterionKind;
use hornbeam::predict;
use hornbeam::rng::{Rng, RngStream};
use hornbeam::sampling::{BagSampler, BagSize};
use hornbeam::simd::SimdLevel;
use hornbeam::tree::{GrowerWorkspace, TreeGrower, TreeParams};
use ndarray::{Array2, s};

const ROW_COUNT: usize = 20_000;
const FEATURE_COUNT: usize = 16;
const TREE_COUNT: usize = 10;

/// Odd features have few unique values. The labels are the signs of the targets.
fn generate_dataset() -> (Array2<f32>, Vec<f64>, Vec<u32>) {
    let mut rng = Rng::new(0, RngStream::Bag, 0);
    let features =
        Array2::from_shape_fn((ROW_COUNT, FEATURE_COUNT), |(_, feature)| match feature % 2 {
            0 => rng.next_f64() as f32,
            _ => rng.next_below(4 * feature) as f32 / (4 * feature) as f32,
        });
    let target = |row: ndarray::ArrayView1<f32>| {
        f64::from((6.0 * row[0] * row[1]).sin() + row[2] - row[3]) + rng.next_f64() - 1.0
    };
    let values: Vec<f64> = features.rows().into_iter().map(target).collect();
    let labels = values.iter().map(|&value| u32::from(value > 0.0)).collect();
    (features, values, labels)
}

fn benchmark_stages(criterion: &mut Criterion) {
    let (features, values, labels) = generate_dataset();
    let (matrix, executor) = (FeatureMatrix::from_dense(features.view()), Executor::new(1));
    let rank_matrix = || RankedMatrix::new(&matrix, &[None; FEATURE_COUNT], &executor).unwrap();
    criterion.bench_function("rank", |bencher| bencher.iter(rank_matrix));

    let (ranked_matrix, weights) = (rank_matrix(), SampleWeights::new(None, ROW_COUNT).unwrap());
    let sampler = |size| BagSampler::new(0, ROW_COUNT, None, None, size, true).unwrap();
    let tasks = [
        (
            "regression",
            Target::Values(&values),
            TreeParams::unlimited(CriterionKind::SquaredError, FEATURE_COUNT),
        ),
        (
            "classification",
            Target::Classes { labels: &labels, n_classes: 2 },
            TreeParams::unlimited(CriterionKind::Gini, 4),
        ),
    ];
    for (task, target, params) in tasks {
        let mut group = criterion.benchmark_group(task);
        // One split at each node size that has its own search kernel.
        let stump = TreeParams { max_depth: Some(1), ..params.clone() };
        for (simd_level, n_draws) in SimdLevel::detect_available()
            .into_iter()
            .flat_map(|simd_level| [14, 40, 1_000, ROW_COUNT].map(|n_draws| (simd_level, n_draws)))
        {
            let grower = TreeGrower::new(&ranked_matrix, target, &weights, &stump)
                .unwrap()
                .with_simd_level(simd_level);
            let (bag, mut scratch) =
                (sampler(BagSize::Count(n_draws)).sample_bag(0), GrowerWorkspace::default());
            group.bench_function(format!("split/{}/{n_draws}", simd_level.name), |bencher| {
                bencher.iter(|| grower.grow_tree(&bag, 0, 0, &mut scratch, &executor).unwrap());
            });
        }
        let sampler = sampler(BagSize::All);
        let dataset =
            Dataset { ranked_matrix: &ranked_matrix, target, weights: &weights, sampler: &sampler };
        let fit = || fit_forest(dataset, &params, TREE_COUNT, 0, &executor).unwrap();
        group.bench_function("fit", |bencher| bencher.iter(fit));
        let ensemble = fit();
        group.bench_function("out_of_bag", |bencher| {
            bencher.iter(|| predict_oob(&ensemble, &matrix, &sampler, &executor).unwrap())
        });
        for rows in [1, ROW_COUNT] {
            let batch = FeatureMatrix::from_dense(features.slice(s![..rows, ..]));
            group.bench_function(format!("predict/{rows}"), |bencher| {
                bencher.iter(|| predict::predict(&ensemble, &batch, &executor).unwrap())
            });
        }
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default().sample_size(20);
    targets = benchmark_stages
}
criterion_main!(benches);
