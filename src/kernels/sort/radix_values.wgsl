// The values that move with keys, as radix.wgsl has keys.
#if VALUE_WORDS == 2
alias Value = vec2u;
fn widen_value(value: Value) -> vec2u { return value; }
fn narrow_value(value: vec2u) -> Value { return value; }
#else
alias Value = u32;
fn widen_value(value: Value) -> vec2u { return vec2u(value, 0); }
fn narrow_value(value: vec2u) -> Value { return value.x; }
#end
