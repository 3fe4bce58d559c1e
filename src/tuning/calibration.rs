//! Probability calibration of a forest, which is underconfident where classes are well separated
//! and overconfident where they overlap.
//!
//! The calibrated probability is proportional to `(probability + floor)^exponent · prior^tilt`.
//! Three parameters barely overfit, and a positive exponent keeps the map monotonic.

use crate::error::{Result, ensure};
use crate::executor::Executor;
use crate::model::Link;

/// `[exponent, ln(floor), tilt]`.
type CalibrationParams = [f64; 3];

/// Close to the identity. A Gaussian prior of precision [`PRIOR_STRENGTH`] is centered here.
const INITIAL_PARAMS: CalibrationParams = [1.0, -4.0, 0.0];
const PRIOR_STRENGTH: f64 = 0.5;
/// On noise, out-of-bag probabilities correlate negatively with the labels. A negative exponent
/// would exploit that leakage.
const PARAM_BOUNDS: [(f64, f64); 3] = [(0.01, 16.0), (-9.0, 0.0), (-16.0, 16.0)];
const MAX_ITERATIONS: usize = 25;
/// Iteration stops once the mean log-likelihood changes by less than this.
const CONVERGENCE_TOLERANCE: f64 = 2e-5;

/// Uncalibrated probabilities with their labels. Rows of zero weight are skipped.
#[derive(Clone, Copy)]
pub struct CalibrationSet<'a> {
    /// `rows × classes`.
    pub probabilities: &'a [f64],
    pub labels: &'a [u32],
    pub weights: &'a [f64],
    /// The fraction of all training rows in each class.
    pub class_prior: &'a [f64],
}

/// The penalized log loss, with its gradient and Fisher information.
struct LossDerivatives {
    loss: f64,
    gradient: CalibrationParams,
    fisher_information: [CalibrationParams; 3],
}

impl CalibrationSet<'_> {
    /// Fits the link by penalized maximum likelihood, with damped Fisher scoring.
    pub fn fit_calibration(&self, executor: &Executor) -> Result<Link> {
        let (n_rows, width) = (self.labels.len(), self.class_prior.len());
        ensure!(
            self.weights.len() == n_rows
                && self.probabilities.len() == n_rows * width
                && self.labels.iter().all(|&label| (label as usize) < width),
            "the probabilities, labels, weights and class prior have inconsistent shapes"
        );
        let log_priors: Vec<f64> =
            self.class_prior.iter().map(|probability| probability.max(1e-12).ln()).collect();
        let row_count = self.weights.iter().filter(|weight| **weight > 0.0).count() as f64;
        let weight_scale = row_count / self.weights.iter().sum::<f64>();
        let (mut params, mut step_size) = (INITIAL_PARAMS, 1.0);
        let mut derivatives = self.compute_derivatives(params, &log_priors, weight_scale);
        for _ in 0..MAX_ITERATIONS {
            executor.check_cancelled()?;
            let next_params = derivatives.compute_next_params(params, step_size);
            let next_derivatives = self.compute_derivatives(next_params, &log_priors, weight_scale);
            let improvement = derivatives.loss - next_derivatives.loss;
            if improvement > 0.0 {
                (params, derivatives, step_size) =
                    (next_params, next_derivatives, f64::min(1.0, 2.0 * step_size));
            } else {
                step_size /= 4.0;
            }
            if improvement.abs() <= CONVERGENCE_TOLERANCE * row_count {
                break;
            }
        }
        let offsets = log_priors.iter().map(|log| params[2] * log).collect();
        Ok(Link::Power { exponent: params[0], floor: params[1].exp(), offsets })
    }

    fn compute_derivatives(
        &self,
        params: CalibrationParams,
        log_priors: &[f64],
        weight_scale: f64,
    ) -> LossDerivatives {
        let [exponent, log_floor, tilt] = params;
        let floor = log_floor.exp();
        // Returns a class's score and its gradient with respect to the parameters.
        let compute_score = |probability: f64, log_prior: f64| {
            let log = (probability + floor).ln();
            (
                exponent * log + tilt * log_prior,
                [log, exponent * floor / (probability + floor), log_prior],
            )
        };
        let exponentiate = |(score, gradient): (f64, CalibrationParams)| (score.exp(), gradient);
        // With many classes, most probabilities are zero, so precompute their terms.
        let zero_terms: Vec<_> =
            log_priors.iter().map(|&log| exponentiate(compute_score(0.0, log))).collect();
        let mut derivatives = LossDerivatives::from_prior(params);
        let rows = self.probabilities.chunks(log_priors.len()).zip(self.labels).zip(self.weights);
        for ((probabilities, &label), &weight) in rows.filter(|(_, weight)| **weight > 0.0) {
            let (mut total, mut first_moment, mut second_moment) = (0.0, [0.0; 3], [[0.0; 3]; 3]);
            let mut label_term = zero_terms[0];
            for (class, &probability) in probabilities.iter().enumerate() {
                let (odds, gradient) = if probability > 0.0 {
                    exponentiate(compute_score(probability, log_priors[class]))
                } else {
                    zero_terms[class]
                };
                if class == label as usize {
                    label_term = (odds, gradient);
                }
                total += odds;
                for i in 0..3 {
                    first_moment[i] += odds * gradient[i];
                    (0..3).for_each(|j| second_moment[i][j] += odds * gradient[i] * gradient[j]);
                }
            }
            let (weight, mean) = (weight * weight_scale, first_moment.map(|sum| sum / total));
            derivatives.loss -= weight * (label_term.0 / total).ln();
            for i in 0..3 {
                derivatives.gradient[i] += weight * (mean[i] - label_term.1[i]);
                for j in 0..3 {
                    derivatives.fisher_information[i][j] +=
                        weight * (second_moment[i][j] / total - mean[i] * mean[j]);
                }
            }
        }
        derivatives
    }
}

impl LossDerivatives {
    fn from_prior(params: CalibrationParams) -> Self {
        let deviations = [0, 1, 2].map(|i| params[i] - INITIAL_PARAMS[i]);
        Self {
            loss: deviations
                .iter()
                .map(|deviation| PRIOR_STRENGTH / 2.0 * deviation * deviation)
                .sum(),
            gradient: deviations.map(|deviation| PRIOR_STRENGTH * deviation),
            fisher_information: [0, 1, 2]
                .map(|i| [0, 1, 2].map(|j| if i == j { PRIOR_STRENGTH } else { 0.0 })),
        }
    }

    /// Minimizes the local quadratic model within [`PARAM_BOUNDS`] by coordinate descent, and moves
    /// `step_size` of the way to the minimum.
    fn compute_next_params(&self, params: CalibrationParams, step_size: f64) -> CalibrationParams {
        let mut step = [0.0; 3];
        for i in (0..3).cycle().take(900) {
            let curvature_term: f64 = (0..3).map(|j| self.fisher_information[i][j] * step[j]).sum();
            let unclamped =
                step[i] - (self.gradient[i] + curvature_term) / self.fisher_information[i][i];
            step[i] = unclamped.clamp(PARAM_BOUNDS[i].0 - params[i], PARAM_BOUNDS[i].1 - params[i]);
        }
        [0, 1, 2].map(|i| params[i] + step_size * step[i])
    }
}
