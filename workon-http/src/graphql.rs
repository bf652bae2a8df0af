//! The GraphQL envelope, which can hold data and errors together.

use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::Value;
use workon_core::ports::PortResult;

use crate::{Response, response::unexpected};

/// The body of a GraphQL answer.
///
/// A field that failed is null in `data`, so deal with `errors` before reading a null as absence.
#[derive(Clone, Debug, Deserialize)]
pub struct Envelope {
    /// What could be resolved. Null if nothing was.
    #[serde(default)]
    pub data: Value,
    /// What could not.
    #[serde(default, deserialize_with = "or_default")]
    pub errors: Vec<GraphQlError>,
}

/// One error in an [`Envelope`].
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct GraphQlError {
    /// What went wrong.
    pub message: String,
    /// GitHub's name for the kind of error.
    #[serde(rename = "type")]
    pub kind: Option<String>,
    /// The fields and list positions that lead to what failed.
    #[serde(deserialize_with = "or_default")]
    pub path: Vec<Value>,
    /// Whatever else the service says.
    pub extensions: Value,
}

impl Envelope {
    /// Reads the data as a type. A null where the type allows none is an error that names the place.
    pub fn decode<T: DeserializeOwned>(self) -> PortResult<T> {
        decode(self.data)
    }
}

/// Reads a part of an answer as a type, from a [`Value`] or a reference to one.
pub fn decode<'de, T: Deserialize<'de>>(
    part: impl Deserializer<'de, Error = serde_json::Error>,
) -> PortResult<T> {
    serde_path_to_error::deserialize(part).map_err(unexpected)
}

impl GraphQlError {
    /// A text in `extensions`, such as `code`.
    pub fn extension(&self, name: &str) -> Option<&str> {
        self.extensions.get(name)?.as_str()
    }

    /// The names in its path, without the list positions.
    pub fn fields(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.path.iter().filter_map(Value::as_str)
    }
}

impl Response {
    /// The data of a GraphQL answer, if it has no errors and is of this type. Most are.
    ///
    /// It builds no [`Value`], which is most of the cost of an [`Envelope`].
    pub fn flawless<T: DeserializeOwned>(&self) -> Option<T> {
        #[derive(Deserialize)]
        struct Flawless<T> {
            data: T,
            /// Only an empty list is of this type.
            #[serde(rename = "errors")]
            _none: Option<[(); 0]>,
        }
        serde_json::from_slice(&self.body).ok().map(|body: Flawless<T>| body.data)
    }

    /// The GraphQL errors in the body, without building its data. None if it is not an envelope.
    pub fn graphql_errors(&self) -> Vec<GraphQlError> {
        #[derive(Deserialize)]
        struct Errors {
            errors: Vec<GraphQlError>,
        }
        serde_json::from_slice(&self.body).map_or_else(|_| Vec::new(), |body: Errors| body.errors)
    }
}

fn or_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Default + Deserialize<'de>,
{
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}
