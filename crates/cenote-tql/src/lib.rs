//! TQL, the tensor query language of Cenote, on DataFusion.
