//! Tables of a library's functions.
//!
//! cudarc's bindings panic on a missing symbol, read unknown result codes as an invalid enum, and
//! follow one CUDA version. These return an error instead, and serve every version from 11.2.

/// Declares a struct with one checked method for each C function, all of which return 0 for success.
macro_rules! symbol_table {
    (
        $table:ident in $library:literal fails with $variant:ident {
            $($symbol:ident($($argument:ident: $ty:ty),*);)+
        }
    ) => {
        #[allow(non_snake_case, clippy::type_complexity)]
        pub struct $table {
            $($symbol: Option<unsafe extern "C" fn($($ty),*) -> i32>,)+
        }

        #[allow(non_snake_case, clippy::too_many_arguments, clippy::missing_safety_doc)]
        impl $table {
            pub fn resolve(library: &'static libloading::Library) -> Self {
                // SAFETY: each declared signature is the one in NVIDIA's header for that exported
                // name, and a library that lives for ever keeps the pointers valid.
                unsafe {
                    Self { $($symbol: library.get(stringify!($symbol)).ok().map(|f| *f),)+ }
                }
            }

            $(
                /// # Safety
                /// As for the C function.
                #[inline]
                pub unsafe fn $symbol(&self, $($argument: $ty),*) -> super::Result<()> {
                    let call = stringify!($symbol);
                    let missing = || super::Error::MissingSymbol { library: $library, symbol: call };
                    let function = self.$symbol.ok_or_else(missing)?;
                    // SAFETY: the caller upholds the C function's contract.
                    match unsafe { function($($argument),*) } {
                        0 => Ok(()),
                        code => Err(super::Error::$variant { call, code }),
                    }
                }
            )+
        }
    };
}
pub(super) use symbol_table;

/// Fails unless `library` exports every one of `symbols`.
pub(super) fn require(
    library: &libloading::Library,
    name: &'static str,
    symbols: &[&'static str],
) -> super::Result<()> {
    // SAFETY: the address is only looked up, never used.
    let absent = |symbol: &&&str| unsafe { library.get::<*const ()>(**symbol) }.is_err();
    match symbols.iter().find(absent) {
        Some(symbol) => Err(super::Error::MissingSymbol { library: name, symbol }),
        None => Ok(()),
    }
}
