//! What a kind of server implements, beyond the use of a filter that it has.

use std::io::Write;
use std::sync::Arc;

use maybeset::integration::Backend;
use maybeset::{Options, Result};
use maybeset_valkey::ValkeyFilter;

/// Writes the bytes of a filter's file.
pub(crate) type WriteFile<'a> = &'a dyn Fn(&mut dyn Write) -> Result<()>;

/// [`Remote`](crate::Remote) and [`Place`](crate::Place) document the methods.
pub(crate) trait Server: Backend {
    fn with_token(&self, token: String) -> Arc<dyn Server>;

    fn create(&self, options: &Options) -> Result<()>;

    fn prepare(&self, options: &Options) -> Result<Options>;

    fn upload(&self, write: WriteFile<'_>, replace: bool) -> Result<()>;

    fn delete(&self) -> Result<()>;

    fn as_valkey(&self) -> Option<&ValkeyFilter> {
        None
    }
}

impl Server for ValkeyFilter {
    fn with_token(&self, token: String) -> Arc<dyn Server> {
        Arc::new(self.clone().password(token))
    }

    fn create(&self, options: &Options) -> Result<()> {
        self.create(options)
    }

    fn prepare(&self, options: &Options) -> Result<Options> {
        self.prepare(options)
    }

    fn upload(&self, write: WriteFile<'_>, replace: bool) -> Result<()> {
        self.upload_file(write, replace)
    }

    fn delete(&self) -> Result<()> {
        self.delete()
    }

    fn as_valkey(&self) -> Option<&ValkeyFilter> {
        Some(self)
    }
}
