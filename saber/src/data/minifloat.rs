//! Floating-point formats of one byte or less.

use super::DataType;

/// A format with a sign bit, subnormals and rounding to even.
pub(super) struct Minifloat {
    sign: u8,
    mantissa_bits: i32,
    bias: i32,
    /// The code of the largest finite value.
    largest: u8,
    /// The code that a larger magnitude takes.
    overflow: u8,
    nan: u8,
}

impl Minifloat {
    pub(super) fn of(dtype: DataType) -> Self {
        let (sign, mantissa_bits, bias, largest, overflow, nan) = match dtype {
            DataType::F8E4M3 => (0x80, 3, 7, 0x7e, 0x7f, 0x7f),
            DataType::F8E4M3Uz => (0x80, 3, 8, 0x7f, 0x80, 0x80),
            DataType::F8E5M2 => (0x80, 2, 15, 0x7b, 0x7c, 0x7e),
            DataType::F8E5M2Uz => (0x80, 2, 16, 0x7f, 0x80, 0x80),
            DataType::F6E2M3 => (0x20, 3, 1, 0x1f, 0x1f, 0x20),
            DataType::F6E3M2 => (0x20, 2, 3, 0x1f, 0x1f, 0x20),
            DataType::F4E2M1 => (0x08, 1, 1, 0x07, 0x07, 0x08),
            _ => unreachable!("{dtype} is not a small signed float"),
        };
        Self { sign, mantissa_bits, bias, largest, overflow, nan }
    }

    /// Whether the code of negative zero stands for NaN.
    fn has_one_zero(&self) -> bool {
        self.overflow == self.sign
    }

    pub(super) fn largest(&self) -> f64 {
        self.decode(self.largest)
    }

    pub(super) fn decode(&self, code: u8) -> f64 {
        let bits = code & (self.sign - 1);
        let magnitude = if bits > self.largest {
            if bits == self.overflow && bits != self.nan { f64::INFINITY } else { f64::NAN }
        } else if code == self.sign && self.has_one_zero() {
            f64::NAN
        } else {
            let exponent = (i32::from(bits) >> self.mantissa_bits).max(1);
            let significand = i32::from(bits) - ((exponent - 1) << self.mantissa_bits);
            libm::ldexp(significand.into(), exponent - self.bias - self.mantissa_bits)
        };
        if code & self.sign == 0 { magnitude } else { -magnitude }
    }

    pub(super) fn encode(&self, value: f64) -> u8 {
        if value.is_nan() {
            // A format with no NaN takes the zero of the other sign, and one with a single NaN has no sign to keep.
            return if value.is_sign_negative() && !self.has_one_zero() { self.nan ^ self.sign } else { self.nan };
        }
        let magnitude = value.abs().min(2.0 * self.largest());
        let exponent = libm::ilogb(magnitude).max(1 - self.bias);
        let significand = libm::ldexp(magnitude, self.mantissa_bits - exponent).round_ties_even() as i32;
        let bits = ((exponent + self.bias - 1) << self.mantissa_bits) + significand;
        let bits = if bits > self.largest.into() { self.overflow } else { bits as u8 };
        let negative = value.is_sign_negative() && !(bits == 0 && self.has_one_zero());
        if negative { bits | self.sign } else { bits }
    }
}

/// Reads `f8e8m0`, a bare power of two.
pub(super) fn decode_power(code: u8) -> f64 {
    if code == u8::MAX { f64::NAN } else { libm::ldexp(1.0, i32::from(code) - 127) }
}

/// Rounds up to an `f8e8m0`.
pub(super) fn encode_power(value: f64) -> u8 {
    if value.is_nan() {
        return u8::MAX;
    }
    let (fraction, exponent) = libm::frexp(value.abs().clamp(decode_power(0), decode_power(254)));
    (exponent + 127 - i32::from(fraction == 0.5)) as u8
}

#[cfg(test)]
mod tests {
    use super::DataType::{F4E2M1, F6E2M3, F6E3M2, F8E4M3, F8E4M3Uz, F8E5M2, F8E5M2Uz};
    use super::*;

    #[test]
    fn codes_read_back_and_ties_go_to_the_even_one() {
        for (dtype, smallest, largest) in [
            (F8E4M3, -9, 448.0),
            (F8E4M3Uz, -10, 240.0),
            (F8E5M2, -16, 57344.0),
            (F8E5M2Uz, -17, 57344.0),
            (F6E2M3, -3, 7.5),
            (F6E3M2, -4, 28.0),
            (F4E2M1, -1, 6.0),
        ] {
            let format = Minifloat::of(dtype);
            assert_eq!((format.decode(1), format.largest()), (libm::ldexp(1.0, smallest), largest), "{dtype}");
            for code in 0..format.largest {
                let (low, high) = (format.decode(code), format.decode(code + 1));
                let tie = low.midpoint(high);
                let found = [low, tie.next_down(), tie, tie.next_up(), -high].map(|value| format.encode(value));
                assert_eq!(found, [code, code, code + code % 2, code + 1, (code + 1) | format.sign], "{dtype}");
            }
        }
    }

    #[test]
    fn special_values_take_their_codes() {
        for (dtype, codes) in [
            (F8E4M3, [0x7f, 0xff, 0x7f, 0x80]),
            (F8E4M3Uz, [0x80, 0x80, 0x80, 0]),
            (F8E5M2, [0x7e, 0xfe, 0x7c, 0x80]),
            (F4E2M1, [8, 0, 7, 8]),
        ] {
            let values = [f64::NAN.abs(), -f64::NAN.abs(), f64::INFINITY, -0.0];
            assert_eq!(values.map(|value| Minifloat::of(dtype).encode(value)), codes, "{dtype}");
        }
    }

    #[test]
    fn powers_round_up_and_saturate() {
        for code in 0..254 {
            let power = decode_power(code);
            assert_eq!([power, power.next_up()].map(encode_power), [code, code + 1]);
        }
        assert_eq!([0.0, f64::INFINITY, f64::NAN].map(encode_power), [0, 254, 255]);
    }
}
