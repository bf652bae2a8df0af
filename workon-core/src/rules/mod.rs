//! Pure rules: facts and policy in, a judgement out.
