//! Bindings that expose the nodes of one tree.

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::data::{KeyEncoding, MISSING_KEY, OrderedKey};
use crate::model::{Node, NodeStatistics, TreeEnsemble, compute_node_predictions};
use crate::python::ensemble::PyTreeEnsemble;
use crate::python::output::{NumpyVector, to_numpy_array};

/// Wraps an ensemble of one tree.
#[pyclass(frozen, name = "TreeNodes", module = "hornbeam._core")]
pub struct PyTreeNodes(TreeEnsemble);

#[pymethods]
impl PyTreeNodes {
    #[new]
    fn new(ensemble: &PyTreeEnsemble, index: usize) -> PyResult<Self> {
        Ok(Self(ensemble.0.select_tree(index)?))
    }

    /// Returns unscaled per-node arrays. `left` and `feature` are -1 for a leaf.
    fn to_arrays<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (tree, key_encodings) = (&*self.0.trees()[0], self.0.key_encodings());
        let (nodes, scales) = (tree.nodes(), tree.parts().scales);
        let NodeStatistics { row_counts, weights, impurities: impurity } =
            NodeStatistics::new(tree, self.0.criterion());
        let map_splits = |get_field: fn(Node) -> usize| -> Vec<i64> {
            nodes
                .iter()
                .map(|&node| if node.is_leaf() { -1 } else { get_field(node) as i64 })
                .collect()
        };
        let threshold = |node: &Node| match node.is_leaf() {
            true => f64::NAN,
            false => key_encodings[node.feature()].decode_key(node.payload()),
        };
        let missing_left = |node: &Node| {
            !node.is_leaf() && tree.select_child(*node, MISSING_KEY) == node.left_child()
        };
        let impurity_scale = self.0.criterion().impurity_scale(scales);
        let shape = [nodes.len(), tree.output_kind().width()];
        let arrays = PyDict::new(py);
        arrays.set_item("left", map_splits(Node::left_child).into_pyarray(py))?;
        arrays.set_item("feature", map_splits(Node::feature).into_pyarray(py))?;
        arrays.set_item("threshold", PyArray1::from_iter(py, nodes.iter().map(threshold)))?;
        arrays.set_item("missing_left", PyArray1::from_iter(py, nodes.iter().map(missing_left)))?;
        arrays.set_item(
            "value",
            to_numpy_array(py, compute_node_predictions(tree, &weights), shape),
        )?;
        arrays.set_item(
            "rows",
            PyArray1::from_iter(py, row_counts.iter().map(|&count| count as i64)),
        )?;
        arrays.set_item(
            "weight",
            PyArray1::from_iter(py, weights.iter().map(|w| w * scales.weight)),
        )?;
        let impurity = impurity.iter().map(|impurity| impurity * impurity_scale);
        arrays.set_item("impurity", PyArray1::from_iter(py, impurity))?;
        Ok(arrays)
    }

    /// Returns whether the split at `node` sends each of these values or category codes left.
    fn goes_left<'py>(
        &self,
        node: usize,
        values: PyReadonlyArray1<'py, f64>,
    ) -> PyResult<NumpyVector<'py, bool>> {
        let tree = &*self.0.trees()[0];
        let split = tree.nodes().get(node).filter(|split| !split.is_leaf());
        let split =
            *split.ok_or_else(|| PyIndexError::new_err(format!("node {node} is not a split")))?;
        let key_encoding = self.0.key_encodings()[split.feature()];
        let goes_left = values.as_array().mapv(|value| {
            tree.select_child(split, key_encoding.encode_value(value)) == split.left_child()
        });
        Ok(goes_left.into_pyarray(values.py()))
    }

    /// Returns a split's exact threshold, if its feature has integers that float64 would round.
    fn get_integer_threshold(&self, node: usize) -> Option<i128> {
        let split = self.0.trees()[0].nodes().get(node).filter(|split| !split.is_leaf())?;
        match self.0.key_encodings()[split.feature()] {
            KeyEncoding::Integer { origin } if split.payload() != OrderedKey::MAX => {
                origin.checked_add(split.payload().into())
            }
            _ => None,
        }
    }

    /// Returns the value of `feature` that `key` encodes.
    fn decode_key(&self, feature: usize, key: OrderedKey) -> PyResult<f64> {
        let key_encoding = self.0.key_encodings().get(feature);
        Ok(key_encoding
            .ok_or_else(|| PyIndexError::new_err(format!("feature {feature} is out of range")))?
            .decode_key(key))
    }
}
