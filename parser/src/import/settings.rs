//! The settings of a layer or an operator, which have no schema: each is given its type when it is read.

use std::collections::BTreeMap;

use saber::{Context, Result, bail, error};

use crate::{Attribute, Attributes};

/// One value of a field. A switch is a number or a word.
#[derive(Clone, Debug)]
pub(super) enum Setting {
    Int(i64),
    Float(f64),
    Text(String),
    Group(Settings),
}

/// Lists of values by name. Wherever a name is asked for, `"old|new"` stands for either.
#[derive(Clone, Debug, Default)]
pub(super) struct Settings(pub BTreeMap<String, Vec<Setting>>);

impl Settings {
    pub fn raw(&self, names: &str) -> &[Setting] {
        names.split('|').filter_map(|name| self.0.get(name)).find(|list| !list.is_empty()).map_or(&[], |list| list)
    }

    pub fn list<T: FromSetting>(&self, names: &str) -> Result<Vec<T>> {
        self.raw(names).iter().map(T::from_setting).collect::<Result<_>>().within(|| format!("the setting {names}"))
    }

    pub fn optional<T: FromSetting>(&self, names: &str) -> Result<Option<T>> {
        Ok(self.list(names)?.pop())
    }

    pub fn get<T: FromSetting>(&self, names: &str) -> Result<T> {
        self.optional(names)?.ok_or_else(|| error!(Model, "the setting {names} is missing"))
    }

    pub fn get_or<T: FromSetting>(&self, names: &str, default: T) -> Result<T> {
        Ok(self.optional(names)?.unwrap_or(default))
    }

    /// A word, or the default.
    pub fn word(&self, names: &str, default: &str) -> Result<String> {
        self.get_or(names, default.to_owned())
    }

    /// The settings nested under a name, which are empty if there are none.
    pub fn group(&self, names: &str) -> Result<Self> {
        self.get_or(names, Self::default())
    }

    /// As the attributes of a node. Nested settings are named `outer.inner`.
    pub fn attributes(&self) -> Attributes {
        let mut attributes = Attributes::new();
        for (name, list) in &self.0 {
            let attribute = match &list[..] {
                [Setting::Group(group)] => {
                    attributes.extend(group.attributes().into_iter().map(|(inner, x)| (format!("{name}.{inner}"), x)));
                    continue;
                }
                [Setting::Int(number)] => Ok(Attribute::Int(*number)),
                [Setting::Float(number)] => Ok(Attribute::Float(*number as f32)),
                [Setting::Text(text)] => Ok(Attribute::String(text.clone())),
                [Setting::Text(_), ..] => self.list(name).map(Attribute::Strings),
                _ if list.iter().all(|x| matches!(x, Setting::Int(_))) => self.list(name).map(Attribute::Ints),
                _ => self.list(name).map(Attribute::Floats),
            };
            attributes.extend(attribute.ok().map(|attribute| (name.clone(), attribute)));
        }
        attributes
    }
}

/// A type that a setting can be read as.
pub(super) trait FromSetting: Sized {
    fn from_setting(setting: &Setting) -> Result<Self>;
}

impl FromSetting for f64 {
    fn from_setting(setting: &Setting) -> Result<Self> {
        match setting {
            Setting::Int(number) => Ok(*number as f64),
            Setting::Float(number) => Ok(*number),
            other => bail!(Model, "expected a number, found {other:?}"),
        }
    }
}

impl FromSetting for f32 {
    fn from_setting(setting: &Setting) -> Result<Self> {
        f64::from_setting(setting).map(|number| number as f32)
    }
}

/// Both formats keep axes and sizes in 32 bits, and so sums and products of two cannot overflow.
impl FromSetting for i64 {
    fn from_setting(setting: &Setting) -> Result<Self> {
        match f64::from_setting(setting)? {
            number if f64::from(number as i32) == number => Ok(number as i64),
            number => bail!(Model, "expected an integer of 32 bits, found {number}"),
        }
    }
}

impl FromSetting for bool {
    fn from_setting(setting: &Setting) -> Result<Self> {
        match setting {
            Setting::Int(number) => Ok(*number != 0),
            Setting::Text(word) if matches!(&**word, "true" | "True" | "t") => Ok(true),
            Setting::Text(word) if matches!(&**word, "false" | "False" | "f") => Ok(false),
            other => bail!(Model, "expected true or false, found {other:?}"),
        }
    }
}

impl FromSetting for String {
    fn from_setting(setting: &Setting) -> Result<Self> {
        match setting {
            Setting::Text(text) => Ok(text.clone()),
            // The text format may give a choice by its number.
            Setting::Int(number) => Ok(number.to_string()),
            other => bail!(Model, "expected a word, found {other:?}"),
        }
    }
}

impl FromSetting for Settings {
    fn from_setting(setting: &Setting) -> Result<Self> {
        match setting {
            Setting::Group(group) => Ok(group.clone()),
            other => bail!(Model, "expected fields in braces, found {other:?}"),
        }
    }
}
