//! The part of CEL that is about numbers: arithmetic, comparisons, logic, `in`, `?:` and the conversions.
//! An unsigned number is taken for an integer.
//!
//! The crate `cel` would take the binary past its limit of 12 MB.

const LONGEST: usize = 4096;
const DEEPEST: usize = 64;
/// The binary operators, the loosest first. Of two that start alike, the longer is first.
const LEVELS: [&[&str]; 5] =
    [&["||"], &["&&"], &["==", "!=", "<=", ">=", "<", ">", "in"], &["+", "-"], &["*", "/", "%"]];

/// None is an overflow or a division by zero. It has a type, and counts only if the result depends on it.
#[derive(Clone, Copy)]
enum Value {
    Int(Option<i64>),
    Double(Option<f64>),
    Bool(Option<bool>),
}

/// The error continues a sentence.
pub(super) fn evaluate(text: &str, variables: &[(&str, i64)]) -> Result<i64, String> {
    if text.len() > LONGEST {
        return Err(format!("it is over the limit of {LONGEST} characters"));
    }
    let text = Vec::from_iter(text.lines().filter_map(|line| line.split("//").next())).join(" ");
    let mut parser = Parser { rest: &text, variables, depth: 0 };
    let value = parser.conditional()?;
    if !parser.rest.trim().is_empty() {
        return Err(parser.unexpected());
    }
    to_int(value)?.ok_or("it overflows or divides by zero".into())
}

fn to_int(value: Value) -> Result<Option<i64>, String> {
    match value {
        Value::Int(number) => Ok(number),
        Value::Double(number) => Ok(number.filter(|it| it.abs() < i64::MAX as f64).map(|it| it as i64)),
        Value::Bool(_) => Err("a boolean is no number".into()),
    }
}

struct Parser<'a> {
    rest: &'a str,
    variables: &'a [(&'a str, i64)],
    depth: usize,
}

impl Parser<'_> {
    fn takes(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).inspect(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<(), String> {
        if self.takes(token) { Ok(()) } else { Err(self.unexpected()) }
    }

    fn unexpected(&self) -> String {
        self.rest
            .split_whitespace()
            .next()
            .map_or("it ends too soon".into(), |word| format!("`{word}` is not expected"))
    }

    fn nested(&mut self, parse: fn(&mut Self) -> Result<Value, String>) -> Result<Value, String> {
        self.depth += 1;
        let value = if self.depth > DEEPEST { Err(format!("it nests deeper than {DEEPEST}")) } else { parse(self) };
        self.depth -= 1;
        value
    }

    fn conditional(&mut self) -> Result<Value, String> {
        let condition = self.binary(0)?;
        if !self.takes("?") {
            return Ok(condition);
        }
        let then = self.binary(0)?;
        self.expect(":")?;
        fn choose<T>(condition: Option<bool>, then: Option<T>, otherwise: Option<T>) -> Option<T> {
            if condition? { then } else { otherwise }
        }
        match (condition, then, self.nested(Self::conditional)?) {
            (Value::Bool(is), Value::Int(one), Value::Int(other)) => Ok(Value::Int(choose(is, one, other))),
            (Value::Bool(is), Value::Double(one), Value::Double(other)) => Ok(Value::Double(choose(is, one, other))),
            (Value::Bool(is), Value::Bool(one), Value::Bool(other)) => Ok(Value::Bool(choose(is, one, other))),
            _ => Err("`?:` takes a boolean, and two values of one type".into()),
        }
    }

    fn binary(&mut self, level: usize) -> Result<Value, String> {
        let Some(operators) = LEVELS.get(level) else { return self.unary() };
        let mut value = self.binary(level + 1)?;
        while let Some(operator) = operators.iter().find(|operator| self.takes(operator)) {
            let unfit = || format!("`{operator}` does not take values of these types");
            let result = match *operator {
                "in" => self.is_in_list(value)?,
                _ => operate(value, operator, self.binary(level + 1)?),
            };
            value = result.ok_or_else(unfit)?;
        }
        Ok(value)
    }

    fn is_in_list(&mut self, value: Value) -> Result<Option<Value>, String> {
        let mut found = Some(Value::Bool(Some(false)));
        self.expect("[")?;
        while !self.takes("]") {
            let is_equal = operate(value, "==", self.nested(Self::conditional)?);
            found = found.zip(is_equal).and_then(|(found, is_equal)| operate(found, "||", is_equal));
            if !self.rest.trim_start().starts_with(']') {
                self.expect(",")?;
            }
        }
        Ok(found)
    }

    fn unary(&mut self) -> Result<Value, String> {
        let Some(sign) = ["-", "!"].into_iter().find(|sign| self.takes(sign)) else { return self.operand() };
        match (sign, self.nested(Self::unary)?) {
            ("-", Value::Int(number)) => Ok(Value::Int(number.and_then(i64::checked_neg))),
            ("-", Value::Double(number)) => Ok(Value::Double(number.map(|it| -it))),
            ("!", Value::Bool(is)) => Ok(Value::Bool(is.map(|is| !is))),
            _ => Err(format!("`{sign}` does not take a value of this type")),
        }
    }

    fn operand(&mut self) -> Result<Value, String> {
        let text = self.rest.trim_start();
        let (word, rest) = text.split_at(length_of_word(text));
        self.rest = rest;
        if matches!(word, "" | "int" | "uint" | "double") {
            self.expect("(")?;
            let value = self.nested(Self::conditional)?;
            self.expect(")")?;
            return Ok(match (word, value) {
                ("", _) | ("double", Value::Double(_)) => value,
                ("int" | "uint", _) => Value::Int(to_int(value)?),
                _ => Value::Double(to_int(value)?.map(|number| number as f64)),
            });
        }
        let variable = self.variables.iter().find(|(name, _)| *name == word).map(|(_, value)| *value);
        let hexadecimal = || i64::from_str_radix(word.strip_prefix("0x")?, 16).ok();
        let double = || word.parse().ok().filter(|_| word.contains(['.', 'e', 'E'])).map(|it| Value::Double(Some(it)));
        let int = variable
            .or(word.trim_end_matches(['u', 'U']).parse().ok())
            .or_else(hexadecimal)
            .map(|number| Value::Int(Some(number)));
        let boolean = word.parse().ok().map(|is| Value::Bool(Some(is)));
        int.or_else(double).or(boolean).ok_or_else(|| format!("`{word}` is not known"))
    }
}

/// A word is a name or a number, with the sign of its exponent.
fn length_of_word(text: &str) -> usize {
    let is_exponent = |before: &str| before.strip_suffix(['e', 'E']).is_some_and(|it| it.parse::<f64>().is_ok());
    let continues = |(at, letter): &(usize, char)| {
        letter.is_ascii_alphanumeric()
            || "_.".contains(*letter)
            || ("+-".contains(*letter) && is_exponent(&text[..*at]))
    };
    text.char_indices().find(|letter| !continues(letter)).map_or(text.len(), |(at, _)| at)
}

/// None if the operator does not take these types.
fn operate(left: Value, operator: &str, right: Value) -> Option<Value> {
    fn compare<T: PartialOrd>(both: Option<(T, T)>, operator: &str) -> Option<Value> {
        let test = match operator {
            "==" => T::eq,
            "!=" => T::ne,
            "<" => T::lt,
            "<=" => T::le,
            ">" => T::gt,
            ">=" => T::ge,
            _ => return None,
        };
        Some(Value::Bool(both.map(|(left, right)| test(&left, &right))))
    }
    match (left, right) {
        (Value::Int(left), Value::Int(right)) => {
            let calculate = match operator {
                "+" => i64::checked_add,
                "-" => i64::checked_sub,
                "*" => i64::checked_mul,
                "/" => i64::checked_div,
                "%" => i64::checked_rem,
                _ => return compare(left.zip(right), operator),
            };
            Some(Value::Int(left.zip(right).and_then(|(left, right)| calculate(left, right))))
        }
        (Value::Double(left), Value::Double(right)) => {
            let calculate: fn((f64, f64)) -> f64 = match operator {
                "+" => |(left, right)| left + right,
                "-" => |(left, right)| left - right,
                "*" => |(left, right)| left * right,
                "/" => |(left, right)| left / right,
                _ => return compare(left.zip(right), operator),
            };
            Some(Value::Double(left.zip(right).map(calculate)))
        }
        (Value::Bool(left), Value::Bool(right)) if matches!(operator, "&&" | "||") => {
            // Either side can settle it, even if the other has failed.
            let settling = Some(operator == "||");
            Some(Value::Bool(if left == settling || right == settling { settling } else { left.and(right) }))
        }
        (Value::Bool(left), Value::Bool(right)) => compare(left.zip(right), operator),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value(text: &str) -> Result<i64, String> {
        evaluate(text, &[("enis", 4), ("ips", 15)])
    }

    #[test]
    fn operators_bind_as_in_cel() {
        for (text, expected) in [
            ("((enis - 1) * (ips -1)) + 2", 44),
            ("2 + 3 * 4 - 10 / 3 % 2", 13),
            ("enis < 4 ? 1 : ips >= 15 && !(enis != 4) ? 2 : 3", 2),
            ("int(double(ips) * 0.9)", 13),
            ("2.9", 2),
            ("1e+2 // a comment\n - 1.0", 99),
            ("enis in [2, 4] ? uint(ips) + 30u : 1u", 45),
            ("- -0x10", 16),
            ("enis == 4 || 1 / 0 == 1 ? 7 : 1 / 0", 7),
        ] {
            assert_eq!(value(text), Ok(expected), "{text}");
        }
    }

    #[test]
    fn what_cel_refuses_is_refused() {
        let deep = "(".repeat(2000);
        for text in
            ["", "true", "ips * 0.9", "nope", "1 +", "1 2", "1 / 0", "9223372036854775807 + 1", "1 ? 2 : 3", &deep]
        {
            assert!(value(text).is_err(), "{text}");
        }
    }
}
