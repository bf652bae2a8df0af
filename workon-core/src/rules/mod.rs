//! Pure rules: facts and policy in, a judgement out.

pub mod ci_log;
pub mod scope;
