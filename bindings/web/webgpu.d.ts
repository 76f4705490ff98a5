// Just enough for checking the module where TypeScript's own library lacks WebGPU and what only workers have. A program
// that uses the module's declarations brings the real ones, such as @webgpu/types.
interface GPUDevice {
  [member: string]: any;
}
interface GPUCommandEncoder {
  [member: string]: any;
}
interface GPUBuffer {
  readonly size: number;
  destroy(): void;
}
interface Navigator {
  readonly gpu?: any;
}
declare const GPUBufferUsage: Record<string, number>;
declare const GPUShaderStage: Record<string, number>;
declare const GPUMapMode: Record<string, number>;
declare class FileReaderSync {
  readAsArrayBuffer(blob: Blob): ArrayBuffer;
}
