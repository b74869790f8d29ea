//! The macros that declare the API's types. Each declaration gives a Rust type, its JSON and its
//! OpenRPC schema, so the three cannot disagree. Doc comments become the schema's descriptions:
//! write them for a caller who sees JSON. A file that uses them imports `super::schema`.

/// Declares parameter objects: the required fields, then `;`, then the optional ones.
///
/// Each gets `new`, which takes the required fields, and a setter for each optional one. A call
/// whose parameters have the optional field `idempotency_key` takes effect once for each key.
macro_rules! params {
    ($($(#[$($meta:tt)*])* $name:ident $(<$generic:ident>)? {
        $($(#[$($rmeta:tt)*])* $required:ident: $rtype:ty,)*
        ;
        $($(#[$($ometa:tt)*])* $optional:ident: $otype:ty,)*
    })*) => {$(
        $(#[$($meta)*])*
        #[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        #[serde(rename_all = "camelCase", deny_unknown_fields)]
        #[non_exhaustive]
        pub struct $name $(<$generic>)? {
            $($(#[$($rmeta)*])* pub $required: $rtype,)*
            $(
                #[serde(skip_serializing_if = "Option::is_none")]
                $(#[$($ometa)*])*
                pub $optional: Option<$otype>,
            )*
        }

        impl $(<$generic>)? $name $(<$generic>)? {
            #[allow(clippy::new_without_default)]
            pub fn new($($required: $rtype),*) -> Self {
                Self { $($required,)* $($optional: None,)* }
            }

            $(
                #[must_use]
                pub fn $optional(mut self, value: impl Into<$otype>) -> Self {
                    self.$optional = Some(value.into());
                    self
                }
            )*
        }

        impl $(<$generic: schema::Schema + serde::Serialize>)? schema::Params for $name $(<$generic>)? {
            const FIELDS: &'static [schema::Field] = &[
                $(field!($required: $rtype; $([$($rmeta)*])*),)*
                $(field!($optional: $otype; [optional] $([$($ometa)*])*),)*
            ];

            fn key(&self) -> Option<&str> {
                None$(.or(key_in!($optional, self.$optional)))*
            }
        }

        impl $(<$generic: schema::Schema + serde::Serialize>)? schema::Schema for $name $(<$generic>)? {
            fn schema(schemas: &mut schema::Schemas) -> serde_json::Value {
                let fields = <Self as schema::Params>::FIELDS;
                schemas.define_object(stringify!($name), &[$(attribute!($($meta)*)),*], fields)
            }
        }
    )*};
}

/// Declares the objects that calls give. `field: A as B` gives a field of type `A` the schema of `B`.
macro_rules! objects {
    ($($(#[$($meta:tt)*])* $name:ident $(<$generic:ident>)? {
        $($(#[$($fmeta:tt)*])* $field:ident: $type:ty $(as $schema:ty)?,)*
    })*) => {$(
        #[derive(Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        $(#[$($meta)*])*
        #[serde(rename_all = "camelCase")]
        #[non_exhaustive]
        pub struct $name $(<$generic>)? {
            $($(#[$($fmeta)*])* pub $field: $type,)*
        }

        impl $(<$generic: schema::Schema>)? schema::Schema for $name $(<$generic>)? {
            fn schema(schemas: &mut schema::Schemas) -> serde_json::Value {
                let name = [$(&*schemas.name_of::<$generic>(),)? stringify!($name)].concat();
                let fields = [$(field!($field: $($schema,)? $type; $([$($fmeta)*])*),)*];
                schemas.define_object(&name, &[$(attribute!($($meta)*)),*], &fields)
            }
        }
    )*};
}

/// Declares an enum that is written as its variant's name, and read from that name in any case.
macro_rules! named_enum {
    ($(#[$doc:meta])* $name:ident, $what:literal { $($(#[$vdoc:meta])* $variant:ident,)* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$vdoc])* $variant,)*
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(self, f)
            }
        }

        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                $(if text.trim().eq_ignore_ascii_case(stringify!($variant)) {
                    return Ok(Self::$variant);
                })*
                Err(format!("{} is one of {}", $what, [$(stringify!($variant)),*].join(", ")))
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
            }
        }

        impl schema::Schema for $name {
            fn schema(schemas: &mut schema::Schemas) -> serde_json::Value {
                schemas.define_enum(stringify!($name), &[$(Self::$variant),*])
            }
        }
    };
}

/// One field's entry in a schema. The schema is that of the first type.
macro_rules! field {
    ($name:ident: $type:ty $(, $ignored:ty)?; $([$($meta:tt)*])*) => {
        schema::Field {
            name: stringify!($name),
            attributes: &[$(attribute!($($meta)*)),*],
            schema: <$type as schema::Schema>::schema,
        }
    };
}

/// What an attribute means for a schema.
#[rustfmt::skip]
macro_rules! attribute {
    (doc = $line:literal) => { schema::Attribute::Doc($line) };
    (optional) => { schema::Attribute::Optional };
    (serde($(default,)? skip_serializing_if = $ignored:literal)) => { schema::Attribute::Optional };
    (serde(skip)) => { schema::Attribute::Skipped };
    ($($ignored:tt)*) => { schema::Attribute::Other };
}

/// The value of an optional field, if that field is the idempotency key.
macro_rules! key_in {
    (idempotency_key, $value:expr) => {
        $value.as_deref()
    };
    ($other:ident, $value:expr) => {
        None
    };
}
