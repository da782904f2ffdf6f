//! The methods of an enum over filters, which only pass each call on.

/// Writes the methods of `Query`, but for `hasher`, or of `Insert`. Each calls `$pass_on!`.
#[doc(hidden)]
#[macro_export]
macro_rules! forward {
    ($pass_on:ident: Query) => {
        $crate::forward! { $pass_on:
            contains(key: impl maybeset::Key) -> bool;
            contains_many<K>(keys: &[K]) -> Vec<bool>;
            info() -> maybeset::Info;
            estimate() -> maybeset::Estimate;
            quick_estimate() -> maybeset::Estimate;
            empty_like() -> maybeset::Filter;
            save(path: impl AsRef<std::path::Path>) -> ();
            save_new(path: impl AsRef<std::path::Path>) -> ();
            write_to(writer: impl std::io::Write) -> ();
        }
    };
    ($pass_on:ident: Insert) => {
        $crate::forward! { $pass_on:
            insert(key: impl maybeset::Key) -> bool;
            insert_many<K>(keys: &[K]) -> Vec<bool>;
            insert_if_absent(key: impl maybeset::Key) -> bool;
            insert_many_if_absent<K>(keys: &[K]) -> Vec<bool>;
            clear() -> ();
        }
    };
    ($pass_on:ident: $($name:ident $(<$key:ident>)? ($($argument:ident: $type:ty)?) -> $result:ty;)+) => {$(
        fn $name $(<$key: maybeset::Key>)? (&self $(, $argument: $type)?) -> maybeset::Result<$result> {
            $pass_on!(self.$name($($argument)?))
        }
    )+};
}
