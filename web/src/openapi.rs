//! Routes that describe themselves. The description is read from a handler's signature, so it cannot drift.

use axum::{
    Extension, Json, Router,
    body::Body,
    extract::{Path, Query, State},
    handler::Handler,
    http::HeaderMap,
    middleware,
    routing::{MethodFilter, on},
};
use serde_json::{Map, Value, json};
use utoipa::ToSchema;

use crate::{App, guard};

#[derive(Clone, Copy)]
pub(crate) struct Verb(&'static str, MethodFilter);

pub(crate) const GET: Verb = Verb("get", MethodFilter::GET);
pub(crate) const POST: Verb = Verb("post", MethodFilter::POST);
pub(crate) const PUT: Verb = Verb("put", MethodFilter::PUT);
pub(crate) const DELETE: Verb = Verb("delete", MethodFilter::DELETE);

/// Path parameters that are numbers. The others are text.
const NUMBERS: [&str; 3] = ["id", "message", "button"];

/// No schema is built until [`Self::document`] is called.
#[derive(Default)]
pub(crate) struct Api {
    pub router: Router<App>,
    routes: Vec<Route>,
}

struct Route {
    verb: Verb,
    path: &'static str,
    summary: &'static str,
    takes: fn(&mut Operation),
    gives: fn(&mut Operation),
}

impl Api {
    pub fn route<H, T: 'static, Arguments>(
        mut self,
        verb: Verb,
        path: &'static str,
        handler: H,
        summary: &'static str,
    ) -> Self
    where
        H: Handler<T, App> + Signature<Arguments>,
        H::Answer: Given,
    {
        let (takes, gives) = (<H as Signature<Arguments>>::describe, <H::Answer as Given>::describe);
        self.routes.push(Route { verb, path, summary, takes, gives });
        Self { router: self.router.route(path, on(verb.1, handler)), ..self }
    }

    /// A GET whose answer is not one JSON value, and which `gives` describes.
    pub fn stream<H, T: 'static, Arguments>(
        mut self,
        path: &'static str,
        handler: H,
        gives: fn(&mut Operation),
        summary: &'static str,
    ) -> Self
    where
        H: Handler<T, App> + Signature<Arguments>,
    {
        self.routes.push(Route { verb: GET, path, summary, takes: <H as Signature<Arguments>>::describe, gives });
        Self { router: self.router.route(path, on(GET.1, handler)), ..self }
    }

    /// Sets the size of request that the routes so far accept.
    pub fn accepting(self, bytes: usize) -> Self {
        Self { router: self.router.layer(middleware::from_fn_with_state(bytes, guard::whole_body)), ..self }
    }

    /// Fails with the name of two different types, one of which then needs `#[schema(as = …)]`.
    pub fn document(&self) -> Result<Value, String> {
        let (mut paths, mut schemas) = (json!({}), Map::new());
        for route in &self.routes {
            let path = format!("/api{}", route.path.replace("{*", "{"));
            let in_path = path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}')).map(|name| {
                let kind = if NUMBERS.contains(&name) { "integer" } else { "string" };
                json!({ "name": name, "in": "path", "required": true, "schema": { "type": kind } })
            });
            let mut operation = Operation { json: json!({}), parameters: in_path.collect(), named: Vec::new() };
            (route.takes)(&mut operation);
            (route.gives)(&mut operation);
            let Operation { mut json, parameters, named } = operation;
            for (name, schema) in named {
                if schemas.insert(name.clone(), schema.clone()).is_some_and(|other| other != schema) {
                    return Err(name);
                }
            }
            json["summary"] = route.summary.into();
            json["parameters"] = parameters.into();
            json["responses"]["default"] = json!({ "$ref": "#/components/responses/Refusal" });
            paths[&path][route.verb.0] = json;
        }
        let error = json!({ "type": "object", "required": ["error"], "properties": { "error": { "type": "string" } } });
        let refusal = json!({ "application/json": { "schema": error }, "text/plain": {} });
        let token = "From `POST /link` with a sign-in link's code, or from client.json in the home folder.";
        Ok(json!({
            "openapi": "3.1.0",
            "info": { "title": "Nightjar", "version": env!("CARGO_PKG_VERSION") },
            "security": [{ "device": [] }],
            "paths": paths,
            "components": {
                "schemas": schemas,
                "responses": { "Refusal": { "description": "Why it was not done", "content": refusal } },
                "securitySchemes": { "device": { "type": "http", "scheme": "bearer", "description": token } },
            },
        }))
    }
}

pub(crate) struct Operation {
    json: Value,
    parameters: Vec<Value>,
    /// The schemas that its own refer to.
    named: Vec<(String, Value)>,
}

impl Operation {
    fn schema<T: ToSchema>(&mut self) -> Value {
        let mut named = Vec::new();
        T::schemas(&mut named);
        self.named.extend(named.into_iter().map(|(name, schema)| (name, json!(schema))));
        json!(T::schema())
    }

    pub fn answers<T: ToSchema>(&mut self, media_type: &str) {
        let schema = self.schema::<T>();
        self.json["responses"]["200"] =
            json!({ "description": "Done", "content": { media_type: { "schema": schema } } });
    }
}

/// An extractor, and what it reads from a request.
pub(crate) trait Taken {
    fn describe(_: &mut Operation) {}
}

impl<T> Taken for State<T> {}
impl<T> Taken for Extension<T> {}
impl<T> Taken for Path<T> {}
impl Taken for HeaderMap {}

impl<T: ToSchema> Taken for Query<T> {
    fn describe(operation: &mut Operation) {
        let whole = operation.schema::<T>();
        for (name, schema) in whole["properties"].as_object().into_iter().flatten() {
            let required = whole["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
            operation.parameters.push(json!({ "name": name, "in": "query", "required": required, "schema": schema }));
        }
    }
}

impl<T: ToSchema> Taken for Json<T> {
    fn describe(operation: &mut Operation) {
        let schema = operation.schema::<T>();
        operation.json["requestBody"] =
            json!({ "required": true, "content": { "application/json": { "schema": schema } } });
    }
}

impl Taken for Body {
    fn describe(operation: &mut Operation) {
        operation.json["requestBody"] = json!({ "required": true, "content": { "application/octet-stream": {} } });
    }
}

/// What a handler returns.
pub(crate) trait Given {
    fn describe(operation: &mut Operation);
}

impl<T: ToSchema> Given for Json<T> {
    fn describe(operation: &mut Operation) {
        operation.answers::<T>("application/json");
    }
}

impl<T: Given, E> Given for Result<T, E> {
    fn describe(operation: &mut Operation) {
        T::describe(operation);
    }
}

pub(crate) trait Signature<Arguments> {
    type Answer;

    fn describe(operation: &mut Operation);
}

macro_rules! signatures {
    ($(($($argument:ident),*))*) => {$(
        impl<F, Work: Future, $($argument: Taken),*> Signature<($($argument,)*)> for F
        where
            F: FnOnce($($argument),*) -> Work,
        {
            type Answer = Work::Output;

            fn describe(_operation: &mut Operation) {
                $($argument::describe(_operation);)*
            }
        }
    )*};
}

signatures!(()(A)(A, B)(A, B, C)(A, B, C, D));
