//! The tables of functions, and calls through them.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::NonNull;

use super::message::{Message, RawMessage};
use super::object::Local;
use super::wire::WireError;
use crate::context::panic_text;
use crate::{Error, Result};

pub(super) const ABI_VERSION: u32 = 1;

const OK: i32 = 0;
const ERROR: i32 = 1;
const BROKEN: i32 = 2;

type Function = unsafe extern "C" fn(
    this: *mut c_void,
    context: *mut c_void,
    request: *mut RawMessage,
    reply: *mut RawMessage,
) -> i32;

#[repr(C)]
pub(super) struct FunctionTable<const N: usize> {
    abi_version: u32,
    size: u32,
    release: Option<unsafe extern "C" fn(*mut c_void)>,
    functions: [Option<Function>; N],
}

/// A place in a table of functions.
pub(super) trait Slot: Copy + Send + std::fmt::Debug + 'static {
    const ALL: &[Self];

    fn index(self) -> usize;
}

/// What stands behind our own table.
pub(super) trait Side {
    type Function: Slot;
    /// As the other side's errors call it.
    const NAME: &str;

    fn answer(function: Self::Function, call: Incoming<'_>) -> Result<Message>;

    fn release(object: Box<Local>) {
        drop(object);
    }
}

/// A call from the other side.
pub(super) struct Incoming<'a> {
    pub this: Option<&'a Local>,
    pub context: Option<ContextRef<'a>>,
    request: &'a mut RawMessage,
}

/// A host's context, as long as a call lasts.
#[derive(Clone, Copy)]
pub(super) struct ContextRef<'a>(pub Address<'a>);

/// An object of either side that is known to be alive, or none.
#[derive(Clone, Copy, Default)]
pub(super) struct Address<'a>(Option<NonNull<c_void>>, std::marker::PhantomData<&'a ()>);

impl<'a> Address<'a> {
    /// # Safety
    /// `object` lives for `'a`.
    pub unsafe fn new(object: NonNull<c_void>) -> Self {
        Self(Some(object), std::marker::PhantomData)
    }

    fn pointer(self) -> *mut c_void {
        self.0.map_or(std::ptr::null_mut(), NonNull::as_ptr)
    }
}

impl<'a> ContextRef<'a> {
    pub fn host(self) -> Option<Peer> {
        // SAFETY: a context starts with the address of its host's table.
        unsafe { Peer::new(self.0.pointer().cast::<*const c_void>().read()) }
    }

    /// In the host, whose object it is.
    pub fn local(self) -> &'a Local {
        // SAFETY: a plugin calls a context's own host, and all of our objects are `Local`s.
        unsafe { &*self.0.pointer().cast() }
    }
}

impl Incoming<'_> {
    pub fn request(&mut self, sender: Option<Peer>) -> Result<Message> {
        // SAFETY: the caller filled the request as the header says.
        unsafe { self.request.take().open(sender) }
    }
}

macro_rules! functions {
    ($name:ident: $($function:ident)*) => {
        /// In the order of the header. New ones go at the end.
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub(super) enum $name { $($function),* }

        impl Slot for $name {
            const ALL: &[Self] = &[$(Self::$function),*];

            fn index(self) -> usize {
                self as usize
            }
        }

        impl $name {
            pub const fn table<S: Side<Function = Self>>() -> FunctionTable<{ Self::ALL.len() }> {
                FunctionTable {
                    abi_version: ABI_VERSION,
                    size: size_of::<FunctionTable<{ Self::ALL.len() }>>() as u32,
                    release: Some(release::<S>),
                    functions: [$(Some(entry::<S, { Self::$function as usize }>)),*],
                }
            }
        }
    };
}

functions! { HostFunction:
    KeepContext IsCancelled Report Log ReserveMemory TakeTurn AwaitTurn
    OpenAccess Read Write List Remove Copy BeginUpload UploadPart EndUpload
}

functions! { PluginFunction:
    Formats Detect OpenTable CreateTable OpenCatalog
    Describe Snapshots Files Scan Refs SnapshotAsOf Write Alter Schedule
    Plan Reserve Execute Commit Abort
    CatalogTables CatalogOpenTable CatalogCreateTable Namespaces NamespaceProperties CatalogAlter
    Cancel Credentials RenewCredentials History Changes Version CatalogServe
}

unsafe extern "C" fn entry<S: Side, const INDEX: usize>(
    this: *mut c_void,
    context: *mut c_void,
    request: *mut RawMessage,
    reply: *mut RawMessage,
) -> i32 {
    let mut empty = RawMessage::default();
    // SAFETY: `this` is an object that we handed out, and all four outlive the call.
    let call = unsafe {
        Incoming {
            this: this.cast::<Local>().as_ref(),
            context: NonNull::new(context).map(|context| ContextRef(Address::new(context))),
            request: request.as_mut().unwrap_or(&mut empty),
        }
    };
    let failed = |error: Error| Message::new().with("error", &WireError::from(&error));
    let answer = || S::answer(S::Function::ALL[INDEX], call);
    let (status, message) = match catch_unwind(AssertUnwindSafe(answer)) {
        Ok(Ok(message)) => (OK, message),
        Ok(Err(error)) => (ERROR, failed(error)),
        Err(panic) => (BROKEN, failed(panicked(S::NAME, panic.as_ref()))),
    };
    if !reply.is_null() {
        // SAFETY: the caller passes an empty reply.
        unsafe { reply.write(message.seal()) };
    }
    status
}

pub(super) fn panicked(who: &str, panic: &(dyn std::any::Any + Send)) -> Error {
    Error::internal(format!("{who} panicked: {}", panic_text(panic)))
}

unsafe extern "C" fn release<S: Side>(object: *mut c_void) {
    if !object.is_null() {
        // SAFETY: `Message::seal` boxed it, and its owner releases it once.
        let object = unsafe { Box::from_raw(object.cast::<Local>()) };
        // A panic in a destructor has nobody to tell.
        let _ = catch_unwind(AssertUnwindSafe(|| S::release(object)));
    }
}

/// A table of functions, of whatever length.
#[derive(Debug, Clone, Copy)]
#[repr(transparent)]
pub(super) struct Peer(NonNull<FunctionTable<0>>);

// SAFETY: a table never changes or goes away, and the ABI allows calls from any thread.
unsafe impl Send for Peer {}
// SAFETY: as above.
unsafe impl Sync for Peer {}

/// The outer error means that the call broke off, and so may have had any effect.
pub(super) type Answer<T = Message> = Result<Result<T>>;

impl Peer {
    /// # Safety
    /// `table` is null, or a table of functions that lives as long as the process.
    pub unsafe fn new(table: *const c_void) -> Option<Self> {
        let table = NonNull::new(table.cast_mut())?;
        // SAFETY: every version of a table starts with these two numbers.
        let [_, size] = unsafe { table.cast::<[u32; 2]>().read() };
        (size as usize >= size_of::<FunctionTable<0>>()).then_some(Self(table.cast()))
    }

    pub fn of<const N: usize>(table: &'static FunctionTable<N>) -> Self {
        Self(NonNull::from(table).cast())
    }

    pub fn address(self) -> *const c_void {
        self.0.as_ptr().cast_const().cast()
    }

    fn head(self) -> &'static FunctionTable<0> {
        // SAFETY: `new` checked its size.
        unsafe { self.0.as_ref() }
    }

    pub fn abi_version(self) -> u32 {
        self.head().abi_version
    }

    fn function(self, slot: impl Slot) -> Option<Function> {
        let offset = size_of::<FunctionTable<0>>() + slot.index() * size_of::<Function>();
        let is_inside = offset + size_of::<Function>() <= self.head().size as usize;
        // SAFETY: the slot lies within the size that the table states.
        is_inside.then(|| unsafe { self.0.byte_add(offset).cast().read() })?
    }

    pub fn has(self, slot: impl Slot) -> bool {
        self.function(slot).is_some()
    }

    /// Blocks until the other side answers.
    pub fn call(
        self,
        slot: impl Slot,
        this: Address<'_>,
        context: Address<'_>,
        request: Message,
    ) -> Answer {
        let Some(function) = self.function(slot) else {
            return Ok(Err(Error::unsupported(format!(
                "the function {slot:?} is missing on the other side of the plugin boundary; upgrade the older side"
            ))));
        };
        let (mut request, mut reply) = (request.seal(), RawMessage::default());
        // SAFETY: both objects are alive, and the other side is trusted to keep to the header.
        let (status, reply) = unsafe {
            let status = function(this.pointer(), context.pointer(), &mut request, &mut reply);
            (status, reply.open(Some(self)))
        };
        let reply = reply?;
        if status == OK {
            return Ok(Ok(reply));
        }
        let error = reply.get::<WireError>("error")?.into();
        if status == ERROR { Ok(Err(error)) } else { Err(error) }
    }

    /// # Safety
    /// The other side handed `object` over, and it is not used again.
    pub unsafe fn release(self, object: NonNull<c_void>) {
        if let Some(release) = self.head().release {
            // SAFETY: by this function's contract.
            unsafe { release(object.as_ptr()) };
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::process::{Command, Stdio};

    use super::*;

    fn asserts<F: Slot>(table: &str) -> String {
        let at = |index| size_of::<FunctionTable<0>>() + index * size_of::<Function>();
        let offsets = F::ALL.iter().map(|function| {
            let word = |c: char| if c.is_uppercase() { format!("_{c}") } else { c.into() };
            let name = format!("{function:?}").chars().map(word).collect::<String>().to_lowercase();
            format!("offsetof({table}, {}) == {}", &name[1..], at(function.index()))
        });
        let all = offsets.chain([format!("sizeof({table}) == {}", at(F::ALL.len()))]);
        all.map(|claim| format!("_Static_assert({claim}, \"{claim}\");\n")).collect()
    }

    #[test]
    fn the_header_agrees() {
        let source = format!(
            "{}\n{}{}_Static_assert(sizeof(AmoroMessage) == {} && AMORO_ABI_VERSION == {ABI_VERSION}, \"\");",
            include_str!("../../include/amoro_plugin.h"),
            asserts::<HostFunction>("AmoroHost"),
            asserts::<PluginFunction>("AmoroPlugin"),
            size_of::<RawMessage>(),
        );
        let arguments = ["-std=c11", "-pedantic", "-Werror", "-fsyntax-only", "-xc", "-"];
        let mut cc = Command::new("cc").args(arguments).stdin(Stdio::piped()).spawn().unwrap();
        cc.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
        assert!(cc.wait().unwrap().success());
    }
}
