/** For a child that works in a copy: the root of that copy, and of the checkout that it was made from. */
export const COPY_ROOT_VARIABLE = "PI_FLEET_COPY_ROOT";
export const PARENT_ROOT_VARIABLE = "PI_FLEET_PARENT_ROOT";
